/* Notes when each frame arrives on a DPDK device: `observer EAL-OPTIONS -- FRAMES FILE`.
 * FILE gets 64-bit nanoseconds, then zeros. It is mapped, because memif may crash its reader when the peer leaves.
 * net_pcap would do, but its clock rests on DPDK's rough estimate of the TSC's rate. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <rte_ethdev.h>

enum { BURST = 64, RING = 4096 };
static volatile sig_atomic_t stopped;

static void stop(int number) { stopped = number; }

int main(int argc, char **argv) {
    int used = rte_eal_init(argc, argv);
    if (used < 0 || argc - used != 3)
        rte_exit(2, "usage: observer EAL-OPTIONS -- FRAMES FILE\n");
    size_t room = strtoull(argv[used + 1], NULL, 10), seen = 0;
    int out = open(argv[used + 2], O_RDWR | O_CREAT | O_TRUNC, 0600);
    uint64_t *times = mmap(NULL, room * sizeof *times, PROT_WRITE, MAP_SHARED, out, 0);
    struct rte_mempool *pool = rte_pktmbuf_pool_create("frames", 2 * RING, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    struct rte_eth_conf plain = {0};
    if (times == MAP_FAILED || ftruncate(out, room * sizeof *times) || !pool || rte_eth_dev_configure(0, 1, 1, &plain) ||
        rte_eth_rx_queue_setup(0, 0, RING, 0, NULL, pool) || rte_eth_tx_queue_setup(0, 0, RING, 0, NULL) ||
        rte_eth_dev_start(0))
        rte_exit(2, "cannot start\n");
    /* A page fault would delay a reading. */
    memset(times, 0, room * sizeof *times);
    signal(SIGINT, stop);
    puts("observing");

    while (!stopped) {
        struct rte_mbuf *frames[BURST];
        struct timespec now;
        unsigned count = rte_eth_rx_burst(0, 0, frames, BURST);
        if (count == 0)
            continue;
        clock_gettime(CLOCK_MONOTONIC, &now);
        for (unsigned at = 0; at < count && seen < room; at++)
            times[seen++] = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
        rte_pktmbuf_free_bulk(frames, count);
    }
    return 0;
}
