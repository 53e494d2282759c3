/* DPDK's structs and inline functions stay on this side: their layouts change between releases.
 * The plain structs below are mirrored in ffi.rs. Errors are negative errno values. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_memory.h>

#define TS_BURST 64
#define TS_CACHE 256
/* Buffers in threads' caches and hands. A queue has one thread, but net_ring passes its buffers to another's. */
#define TS_CACHED (4 * (TS_CACHE * 3 / 2 + TS_BURST))

struct ts_info {
	const char *driver;
	uint32_t most_frame;
	uint16_t most_mtu, most_queues;
};

struct ts_config {
	uint32_t mtu;  /* 0 leaves the device's own */
	uint32_t room; /* bytes in each buffer */
	uint16_t rx_ring, tx_ring;
	uint16_t queues;
	uint16_t rings_per_rx_queue;
	uint16_t host_mtu; /* 0 unless the device shares its MTU with a kernel interface */
	bool promiscuous;
	bool link_interrupts;
	bool copies_frames; /* only the CPU touches the buffers */
};

struct ts_opened {
	struct ts_pair *pairs;
	const char *step; /* what failed */
	int node;
	uint16_t id, queues;
	uint16_t host_mtu;
	struct rte_ether_addr mac;
	bool promiscuous;
	bool pause_may_be_on;
};

struct ts_counters {
	uint64_t missed, no_buffer, rx_errors, sent, tx_errors;
	uint64_t oversize, ring_fills, link_downs;
	bool has_statistics;
};

struct ts_tx {
	struct rte_mempool *pool;
	size_t room;
	uint16_t port, queue;
	uint16_t held;
	struct rte_mbuf *mbufs[TS_BURST];
};

struct ts_rx {
	uint16_t port, queue;
	uint16_t held;
	/* Descriptors taken since the ring was last seen empty, and how many show that it may have been full. */
	uint32_t backlog, nearly_full;
	_Atomic uint64_t oversize, ring_fills;
	struct rte_mbuf *mbufs[TS_BURST];
};

/* The halves may belong to different threads. */
struct ts_pair {
	_Alignas(128) struct ts_tx tx;
	_Alignas(128) struct ts_rx rx;
};

/* By port. DPDK's interrupt thread writes these. */
static _Atomic uint64_t link_downs[RTE_MAX_ETHPORTS];

int ts_eal_init(int argc, char **argv)
{
	return rte_eal_init(argc, argv) < 0 ? -rte_errno : 0;
}

int ts_device_add(const char *arguments)
{
	return rte_dev_probe(arguments);
}

const char *ts_strerror(int error)
{
	return rte_strerror(error);
}

static int add_segment(const struct rte_memseg_list *list, const struct rte_memseg *segment, void *total)
{
	*(uint64_t *)total += segment->len;
	return 0;
}

uint64_t ts_memory_in_use(void)
{
	uint64_t total = 0;
	rte_memseg_walk(add_segment, &total);
	return total;
}

int ts_thread_register(void)
{
	return rte_thread_register() < 0 ? -rte_errno : 0;
}

static void flush_cache(struct rte_mempool *pool, void *unused)
{
	(void)unused;
	rte_mempool_cache_flush(NULL, pool);
}

/* The next trial's threads may serve other queues, and could not reach buffers left in this one's caches. */
void ts_thread_unregister(void)
{
	rte_mempool_walk(flush_cache, NULL);
	rte_thread_unregister();
}

/* For a NIC, no buffer may cross a page. With small pages each then starts one, and all compete for the same few
 * places in the CPU's cache. A device that copies frames has no such need, so its buffers are packed. */
static struct rte_mempool *make_pool(const char *use, uint16_t port, uint16_t queue, unsigned ring,
				     const struct ts_config *config)
{
	char name[RTE_MEMPOOL_NAMESIZE];
	snprintf(name, sizeof name, "ts_%s%u_%u", use, port, queue);
	unsigned count = ring + TS_CACHED, room = config->room + RTE_PKTMBUF_HEADROOM;
	int node = rte_eth_dev_socket_id(port);
	if (!config->copies_frames || rte_eal_has_hugepages())
		return rte_pktmbuf_pool_create(name, count, TS_CACHE, 0, room, node);
	return rte_mempool_create(name, count, sizeof(struct rte_mbuf) + room, TS_CACHE,
				  sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, NULL,
				  rte_pktmbuf_init, NULL, node, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

/* Pause frames would hide the device's loss. Returns whether they may still be on. */
static bool turn_off_pause(uint16_t port)
{
	struct rte_eth_fc_conf flow = {0};
	int error = rte_eth_dev_flow_ctrl_get(port, &flow);
	if (error != 0)
		return error != -ENOTSUP;
	if (flow.mode == RTE_ETH_FC_NONE)
		return false;
	flow.mode = RTE_ETH_FC_NONE;
	return rte_eth_dev_flow_ctrl_set(port, &flow) != 0;
}

#define STEP(what, call)                \
	do {                            \
		out->step = (what);     \
		int error = (call);     \
		if (error < 0)          \
			return error;   \
	} while (0)

/* Some drivers, such as mlx4 and mana, do not name a port after its device, so it is the devices that are compared. */
static int find_port(const char *name, uint16_t *port, struct rte_eth_dev_info *info)
{
	RTE_ETH_FOREACH_DEV(*port)
		if (rte_eth_dev_info_get(*port, info) == 0 && strcmp(rte_dev_name(info->device), name) == 0)
			return 0;
	return -ENODEV;
}

int ts_port_describe(const char *name, struct ts_info *out)
{
	uint16_t port;
	struct rte_eth_dev_info info;
	int error = find_port(name, &port, &info);
	if (error == 0)
		*out = (struct ts_info){info.driver_name, info.max_rx_pktlen, info.max_mtu,
					RTE_MIN(info.max_rx_queues, info.max_tx_queues)};
	return error;
}

/* A link that comes up is not counted, because some drivers report that a second after traffic could start. */
static int count_link_down(uint16_t port, enum rte_eth_event_type event, void *unused, void *unused_too)
{
	struct rte_eth_link link = {0};
	if (rte_eth_link_get_nowait(port, &link) != 0 || link.link_status != RTE_ETH_LINK_UP)
		link_downs[port]++;
	return 0;
}

static int set_mtu(uint16_t port, uint16_t mtu)
{
	int error = rte_eth_dev_set_mtu(port, mtu);
	return error == -ENOTSUP ? 0 : error;
}

static void restore_host_mtu(const struct ts_opened *port)
{
	if (port->host_mtu != 0)
		set_mtu(port->id, port->host_mtu);
}

static int start_port(const char *name, const struct ts_config *config, struct ts_opened *out)
{
	uint16_t port, rx_ring = config->rx_ring, tx_ring = config->tx_ring;
	struct rte_eth_dev_info info;
	struct rte_eth_conf conf = {.rxmode.mtu = config->mtu};

	STEP("find the device", find_port(name, &port, &info));
	out->id = port;
	conf.intr_conf.lsc = config->link_interrupts && (*info.dev_flags & RTE_ETH_DEV_INTR_LSC);
	if (conf.intr_conf.lsc)
		STEP("watch the link", rte_eth_dev_callback_register(port, RTE_ETH_EVENT_INTR_LSC, count_link_down, NULL));
	/* Sound because each queue has one pool, and no mbuf is ever cloned. */
	conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	uint64_t hashes = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP);
	if (config->queues > 1 && hashes != 0) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	STEP("configure the port", rte_eth_dev_configure(port, config->queues, config->queues, &conf));
	/* Before DPDK 24.07, mlx5 takes its MTU only from this call. */
	out->host_mtu = config->host_mtu;
	if (config->host_mtu != 0)
		STEP("set the MTU", set_mtu(port, config->mtu));
	STEP("size the rings", rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx_ring, &tx_ring));

	int node = out->node = rte_eth_dev_socket_id(port);
	out->queues = config->queues;
	out->pairs = rte_calloc_socket(NULL, config->queues, sizeof *out->pairs, _Alignof(struct ts_pair), node);
	STEP("allocate the queues", out->pairs ? 0 : -ENOMEM);
	for (uint16_t queue = 0; queue < config->queues; queue++) {
		unsigned rx_descriptors = rx_ring * config->rings_per_rx_queue;
		struct rte_mempool *rx_pool = make_pool("rx", port, queue, rx_descriptors, config);
		STEP("allocate receive buffers", rx_pool ? 0 : -rte_errno);
		struct rte_mempool *tx_pool = make_pool("tx", port, queue, tx_ring, config);
		STEP("allocate transmit buffers", tx_pool ? 0 : -rte_errno);
		STEP("set up a receive queue", rte_eth_rx_queue_setup(port, queue, rx_ring, node, NULL, rx_pool));
		STEP("set up a transmit queue", rte_eth_tx_queue_setup(port, queue, tx_ring, node, NULL));
		out->pairs[queue] = (struct ts_pair){
			.tx = {.pool = tx_pool, .room = config->room, .port = port, .queue = queue},
			/* A driver keeps some descriptors back from the NIC, until it can refill them together. */
			.rx = {.port = port, .queue = queue, .nearly_full = rx_ring - rx_ring / 4},
		};
	}
	STEP("start the port", rte_eth_dev_start(port));
	if (config->promiscuous) {
		out->promiscuous = rte_eth_promiscuous_enable(port) == 0;
		/* Some NICs leave multicast out of promiscuous mode; the rest need not support this. */
		rte_eth_allmulticast_enable(port);
	}
	out->pause_may_be_on = turn_off_pause(port);
	return rte_eth_macaddr_get(port, &out->mac);
}

int ts_port_open(const char *name, const struct ts_config *config, struct ts_opened *out)
{
	int error = start_port(name, config, out);
	if (error < 0)
		restore_host_mtu(out);
	return error;
}

struct ts_tx *ts_port_tx(const struct ts_opened *port, uint16_t queue)
{
	return &port->pairs[queue].tx;
}

struct ts_rx *ts_port_rx(const struct ts_opened *port, uint16_t queue)
{
	return &port->pairs[queue].rx;
}

void ts_port_close(const struct ts_opened *port)
{
	for (struct ts_pair *pair = port->pairs; pair < port->pairs + port->queues; pair++) {
		rte_mempool_put_bulk(pair->tx.pool, (void **)pair->tx.mbufs, pair->tx.held);
		rte_pktmbuf_free_bulk(pair->rx.mbufs, pair->rx.held);
	}
	rte_free(port->pairs);
	rte_eth_dev_stop(port->id);
	restore_host_mtu(port);
	rte_eth_dev_close(port->id);
}

/* Returns whether the link is up. The speed is 0 where it is unknown. */
bool ts_port_link(uint16_t port, uint32_t *mbps)
{
	struct rte_eth_link link = {0};
	if (rte_eth_link_get_nowait(port, &link) != 0)
		return false;
	*mbps = link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed;
	return link.link_status == RTE_ETH_LINK_UP;
}

int ts_port_set_link(uint16_t port, bool up)
{
	return up ? rte_eth_dev_set_link_up(port) : rte_eth_dev_set_link_down(port);
}

int ts_port_counters(const struct ts_opened *port, struct ts_counters *out)
{
	struct rte_eth_stats stats = {0};
	int error = rte_eth_stats_get(port->id, &stats);
	*out = (struct ts_counters){
		.missed = stats.imissed,
		.no_buffer = stats.rx_nombuf,
		.rx_errors = stats.ierrors,
		.sent = stats.opackets,
		.tx_errors = stats.oerrors,
		.link_downs = link_downs[port->id],
		.has_statistics = error == 0,
	};
	for (struct ts_pair *pair = port->pairs; pair < port->pairs + port->queues; pair++) {
		out->oversize += pair->rx.oversize;
		out->ring_fills += pair->rx.ring_fills;
	}
	return error == -ENOTSUP ? 0 : error;
}

/* Returns whether the driver has an extended statistic of this name. */
bool ts_port_xstat(uint16_t port, const char *name, uint64_t *value)
{
	uint64_t id;
	return rte_eth_xstats_get_id_by_name(port, name, &id) == 0 && rte_eth_xstats_get_by_id(port, &id, value, 1) == 1;
}

/* Tops up the buffers in hand to a whole burst, and returns how many there are. The pool serves only this queue
 * and nothing changes data_off or ol_flags, so the mbufs need no reset and their data lies at a fixed offset. */
uint16_t ts_tx_reserve(struct ts_tx *tx, struct iovec *restrict buffers)
{
	unsigned held = tx->held;
	if (held < TS_BURST && rte_mempool_get_bulk(tx->pool, (void **)tx->mbufs + held, TS_BURST - held) == 0)
		tx->held = held = TS_BURST;
	size_t room = tx->room;
	for (unsigned i = 0; i < held; i++)
		buffers[i] = (struct iovec){(uint8_t *)(tx->mbufs[i] + 1) + RTE_PKTMBUF_HEADROOM, room};
	return held;
}

/* Offers the first `count` buffers, and returns how many the driver took. The others move to the front. */
uint16_t ts_tx_send(struct ts_tx *tx, const uint16_t *restrict lengths, uint16_t count)
{
	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = tx->mbufs[i];
		mbuf->pkt_len = mbuf->data_len = lengths[i];
	}
	uint16_t taken = rte_eth_tx_burst(tx->port, tx->queue, tx->mbufs, count);
	tx->held -= taken;
	memmove(tx->mbufs, tx->mbufs + taken, tx->held * sizeof tx->mbufs[0]);
	return taken;
}

/* Writes a tag in front of the frame's type, moving its addresses into the headroom. */
static void restore_tag(struct iovec *frame, uint16_t tpid, uint16_t tci)
{
	const uint8_t tag[4] = {tpid >> 8, tpid & 0xff, tci >> 8, tci & 0xff};
	uint8_t *start = (uint8_t *)frame->iov_base - sizeof tag;
	memmove(start, frame->iov_base, 2 * RTE_ETHER_ADDR_LEN);
	memcpy(start + 2 * RTE_ETHER_ADDR_LEN, tag, sizeof tag);
	*frame = (struct iovec){start, frame->iov_len + sizeof tag};
}

/* A NIC may use only a part of each buffer, and chain several. Returns whether the frame fits in the first. */
static bool join_segments(struct ts_rx *rx, struct rte_mbuf *mbuf)
{
	rx->backlog += mbuf->nb_segs - 1;
	if (rte_pktmbuf_linearize(mbuf) == 0)
		return true;
	rx->oversize++;
	return false;
}

/* A ring cannot have overflowed unless about as many frames as it holds were then taken from it in a row. */
static inline void watch_backlog(struct ts_rx *rx)
{
	rx->backlog += rx->held;
	if (unlikely(rx->backlog >= rx->nearly_full)) {
		rx->ring_fills++;
		rx->backlog = 0;
	}
	/* Some drivers never return more than half a burst. */
	if (rx->held < TS_BURST / 2)
		rx->backlog = 0;
}

/* Frees the last burst and receives the next. */
uint16_t ts_rx_burst(struct ts_rx *rx, struct iovec *frames)
{
	if (rx->held != 0)
		rte_pktmbuf_free_bulk(rx->mbufs, rx->held);
	rx->held = rte_eth_rx_burst(rx->port, rx->queue, rx->mbufs, TS_BURST);
	struct iovec *frame = frames;
	for (unsigned i = 0; i < rx->held; i++) {
		struct rte_mbuf *mbuf = rx->mbufs[i];
		if (unlikely(mbuf->nb_segs > 1) && !join_segments(rx, mbuf))
			continue;
		*frame = (struct iovec){rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len};
		rte_prefetch0(frame->iov_base);
		/* Stripping is off, but some virtual functions strip regardless. */
		if (unlikely(mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) && mbuf->data_off >= 8) {
			restore_tag(frame, RTE_ETHER_TYPE_VLAN, mbuf->vlan_tci);
			if (mbuf->ol_flags & RTE_MBUF_F_RX_QINQ_STRIPPED)
				restore_tag(frame, RTE_ETHER_TYPE_QINQ, mbuf->vlan_tci_outer);
		}
		frame++;
	}
	watch_backlog(rx);
	return frame - frames;
}
