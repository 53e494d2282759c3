//! The lines that say what the tester saw of a trial's harm.
//!
//! To add a kind, write an entry below and give it a line in `runtime/src/why/`. Then
//! `TRAFSPEC_UPDATE_DOCS=1 tests/run --test e2e why_codes` freezes its code, and lists it in the manual.
//! Users' scripts read the codes, so a released code keeps its spelling. The wording may change.

use trafspec_ir::program::TrafficId;

/// One piece of evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Why {
    pub code: WhyCode,
    /// This is `None` for a line about a port or about the tester.
    pub traffic: Option<TrafficId>,
    /// It starts with its subject, as in `s: 100 misdirected, all on c`.
    pub text: String,
}

/// Defines [`WhyCode`] from entries of the form `Variant "code" "what the tester saw" "what to check";`.
macro_rules! codes {
    ($($variant:ident $code:literal $meaning:literal $advice:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum WhyCode {
            $(#[doc = $meaning] $variant,)+
        }

        impl WhyCode {
            /// In the order in which a stream's lines are given.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The stable name by which programs know it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)+
                }
            }

            /// What the tester saw, and what the manual says to check.
            pub fn meaning_and_advice(self) -> [&'static str; 2] {
                match self {
                    $(Self::$variant => [$meaning, $advice],)+
                }
            }
        }
    };
}

codes! {
    TesterDropped "tester_dropped"
        "The tester dropped frames itself"
        "[The tester](tester-faults.md), before the device";
    Oversubscribed "oversubscribed"
        "More was being sent to a port than its `speed`, when a frame for it was first lost"
        "The rates in the spec, unless congestion is the point of the test";
    IcmpUnreachable "icmp_unreachable"
        "ICMP or ICMPv6 said that the network, host or port cannot be reached"
        "The sender's routes, and its neighbours";
    IcmpProhibited "icmp_prohibited"
        "ICMP or ICMPv6 said that a policy forbids the packet"
        "The sender's filters";
    IcmpTooBig "icmp_too_big"
        "ICMP \"fragmentation needed\" or ICMPv6 \"packet too big\", with the MTU that it gives"
        "The MTU of the sender's next link, and the stream's `size`";
    IcmpTimeExceeded "icmp_time_exceeded"
        "ICMP or ICMPv6 said that the TTL or hop limit ran out, or that reassembly timed out"
        "The stream's `ttl` or `hop_limit`, and routing loops";
    IcmpOther "icmp_other"
        "Any other ICMP or ICMPv6 error, such as a redirect or a parameter problem"
        "Its type and code";
    TcpReset "tcp_reset"
        "TCP resets came with the traffic's addresses and ports reversed"
        "The firewall's rules and its table of connections";
    OtherAnswer "other_answer"
        "Replies belonged to the requests, and did not match [`answer`](servers.md). The line shows the first"
        "The service's log, and the pattern";
    RequestCameBack "request_came_back"
        "A stream with an `answer` got its own requests back, perhaps with their addresses exchanged"
        "Loops and reflectors, and whether the device owns the address";
    AnswerToNoRequest "answer_to_no_request"
        "Packets came with a stream's addresses reversed, but with the ports or numbers of none of its requests"
        "Connections and answers [left from an earlier trial](servers.md#syns), and the port that the service answers from";
    NeighbourUnanswered "neighbour_unanswered"
        "ARP or neighbour discovery asked for an address that the port does not have"
        "The port's `address`, and the device's next hop";
    OtherVlan "other_vlan"
        "A misdirected frame arrived on another VLAN, the gateway was silent on the stream's, or the sending port heard only others"
        "The stream's `vlan`, and the VLANs of the device's ports";
    Misdirected "misdirected"
        "Frames arrived on ports that `to` does not name"
        "The device's routes, MAC table and filters, and the cables";
    Altered "altered"
        "Frames differed from `arrives`. The line gives each field that differed in the first"
        "The device's marking, tagging and translation";
    Fragmented "fragmented"
        "Frames arrived in IP fragments, and were not received"
        "The MTUs on the path, or [`reassemble`](results.md#fragments)";
    Corrupted "corrupted"
        "Frames were damaged. The line says how one of them was"
        "The cables, and the device's checksum offloads and rewriting";
    InDoubt "in_doubt"
        "Unknown frames arrived that [may be the lost ones](results.md#damaged-frames)"
        "Those frames, with `--capture`";
    Duplicates "duplicates"
        "Frames arrived more than once"
        "Loops, mirroring and flooding";
    Reordered "reordered"
        "Frames arrived after later ones"
        "Per-packet load balancing, and queues that share one stream";
    SharedTuple "shared_tuple"
        "Two clients' open conversations reached a [reflecting](flows.md#address-translation) server with one tuple"
        "What the NAT does when its pool of ports is empty";
    Misaddressed "misaddressed"
        "A step arrived for another MAC than its host's, or a reflected one on another VLAN or in another tunnel"
        "The device's neighbour table and VLANs; the headers in `reflect(…)`";
    WrongTuple "wrong_tuple"
        "A reflected step arrived with a tuple that its host could not use. The line gives the first"
        "The NAT's mappings and timeouts; for NAT64, the headers in `reflect(…)`";
    WrongSequence "wrong_sequence"
        "A reflected step's TCP numbers were not shifted like the earlier ones, or not shifted back"
        "The device's rewriting of sequence numbers, in both directions";
    Withheld "withheld"
        "Reflected steps did not leave, because their requests had not been received when they were due"
        "The lines about the step before; then the flow's `step_delay`, against the device's latency";
    NothingArrived "nothing_arrived"
        "No frame of the traffic was recognised"
        "The other lines; then the cables, VLANs, `gateway`, routes and filters";
    LostAtStep "lost_at_step"
        "Only some steps of a flow lost frames"
        "The firewall's rules for that direction, and its tracking of TCP";
    LostAtPort "lost_at_port"
        "Only some ports lost their copies, or a port of `any(…)` received nothing"
        "That port's link, and its membership of the group";
    LostBySize "lost_by_size"
        "Only frames of some sizes were lost"
        "The MTUs on the path, with room for tags and tunnels";
    LostByField "lost_by_field"
        "Only frames with some values of a field were lost"
        "The routes, filters, classes or hash buckets of those values";
    LostInTime "lost_in_time"
        "Frames were lost only in part of the trial, perhaps beside an action or a link's change"
        "At the start: learning, ARP and buffers that fill. At the end: `settle`. Between: the device's log";
    LostPeriodically "lost_periodically"
        "The same pattern of losses repeats"
        "Policers, shapers and full queues";
    LostFrames "lost_frames"
        "How many runs of frames were lost, and the first lost frames with their varying fields"
        "Those frames, with [`--capture`](evidence.md#lost-frames)";
    LostInReplay "lost_in_replay"
        "The numbers of a replay's lost frames in its file, and their direction"
        "Those frames, in Wireshark";
}
