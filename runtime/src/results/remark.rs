//! Everything that the tester can say about itself in a trial: its faults, doubts and notes.
//!
//! To add one, write an entry in the group of its area below, and hand it to [`TesterReport::add`](super::TesterReport::add).
//! Then `TRAFSPEC_UPDATE_DOCS=1 tests/run --test e2e tester_codes` freezes its code, and lists it in the manual.
//! Users' scripts read the codes, so a released code keeps its spelling and its severity. The wording may change.

use std::fmt;
use std::net::IpAddr;

use trafspec_ir::units::{Quantity, Time};
use trafspec_wire::MacAddr;

/// What a remark does to the verdicts on its trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Every criterion is invalid.
    Fault,
    /// Criteria that passed stand, and those that failed are invalid.
    Doubt,
    /// No verdict changes.
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fault => "fault",
            Self::Doubt => "doubt",
            Self::Note => "note",
        }
    }
}

/// A variant of [`Remark`] as the manual lists it.
#[derive(Clone, Copy, Debug)]
pub struct RemarkKind {
    pub code: &'static str,
    pub severity: Severity,
    pub meaning: &'static str,
}

/// Defines [`Remark`] from entries of the form `Severity "code" Variant { fields } => "wording";`.
///
/// The wording is a format string that names every field. Variants that word the same event differently share a code,
/// and the manual shows the doc comment of the first.
macro_rules! remarks {
    ($(
        $(#[doc = $meaning:literal])+
        $severity:ident $code:literal $variant:ident $({ $($field:ident: $type:ty),+ })? => $wording:literal;
    )+) => {
        /// One thing that the tester says about itself. `Display` gives the words for people.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Remark {
            $($(#[doc = $meaning])+ $variant $({ $($field: $type),+ })?,)+
        }

        impl Remark {
            pub const KINDS: &[RemarkKind] = &[
                $(RemarkKind { code: $code, severity: Severity::$severity, meaning: concat!($($meaning),+) },)+
            ];

            /// The stable name by which programs know it.
            pub fn code(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $code,)+
                }
            }

            pub fn severity(&self) -> Severity {
                match self {
                    $(Self::$variant { .. } => Severity::$severity,)+
                }
            }
        }

        impl fmt::Display for Remark {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant $({ $($field),+ })? => write!(out, $wording),)+
                }
            }
        }
    };
}

remarks! {
    // Any back end.

    /// The run was interrupted by a signal
    Fault "interrupted" Interrupted => "the trial was interrupted";
    /// The simulator was interrupted
    Fault "interrupted" SimulationInterrupted => "interrupted";
    /// The simulated device held more frames or connections than the limit, so the trial was stopped.
    Fault "simulation_too_large" SimulationTooLarge { excess: String } =>
        "the simulated device held {excess}; give the `dut` a smaller `buffer` or table, or run with `--force`";
    /// The tester did not send the planned number of frames
    Fault "wrong_frame_count" TooFewSent { sent: Quantity, planned: Quantity } =>
        "the tester did not offer the planned load: it sent {sent} of {planned} frames";
    /// A frame left later than the lab's `lateness` allows
    Doubt "late" Late { by: Time } => "the tester sent a frame {by} late";
    /// Most of a stream's bursts took longer than the lab allows, so they do not show that the device absorbs them
    Note "bursts_stretched" BurstsStretched { stream: String, planned: Time, took: Time } =>
        "the tester stretched most bursts of `{stream}` from {planned} to {took} or more; use a faster driver, lower \
         its `burst_rate` or `rate` or, if that will do, raise `tolerance.burst`";
    /// A send took much longer than planned, so it does not show that the device carries its rate
    Note "send_stretched" SendStretched { stream: String, planned: Time, took: Time } =>
        "the tester took {took} to send `{stream}`, where {planned} was planned; use a faster driver, or lower its `rate`";
    /// A port would not take frames for longer than the lab's `lateness`, so they waited in the tester and not the device
    Note "port_held_back" PortHeldBack { name: String, by: Time } =>
        "port `{name}` would not take frames as fast as planned, and they waited in the tester for up to {by}; turn off \
         pause frames, or lower the rate";
    /// Steps of a flow were lost, and one was planned to leave before the step that it answers had left its own port
    Doubt "answer_before_request" AnswerBeforeRequest { step: String } =>
        "`{step}` left before the step that it answers, which was still on the tester's link or behind other frames; \
         raise `step_delay` or the ports' `speed`";
    /// The capture of a replay could not be read to its end
    Fault "replay_unreadable" ReplayUnreadable { why: String } => "{why}";

    // The analyser.

    /// Frames arrived with this trial's signature, but were not sent by this run
    Fault "frames_not_sent_here" FramesNotSentHere =>
        "frames arrived that this run did not send; is another tester running?";
    /// A frame arrived before it left
    Fault "clocks_disagree" ClocksDisagree => "a frame arrived before it left, so the clocks do not agree";
    /// The tester withheld reflected steps although their requests crossed the device in time
    Doubt "late" WithheldTooSoon { steps: Quantity } =>
        "the tester was late, and withheld the answers to {steps} steps that crossed the device in time; \
         raise the flow's `step_delay`";
    /// Reflected steps were analysed so late that their conversations had been forgotten
    Doubt "late" ConversationsForgotten { steps: Quantity } =>
        "{steps} steps were analysed more than 65,536 conversations after their own had ended, and count as corrupted";

    // Procedures.

    /// The tester was at fault in the traffic that a procedure sends `before` the trial
    Fault "fault_in_before" FaultInBefore { fault: Box<Remark> } => "in `before`, {fault}";

    // Actions and probes.

    /// The command of an action failed or timed out
    Fault "action_failed" ActionFailed { why: String } => "{why}";
    /// The traffic or the trial ended before an action could start
    Fault "action_missed" ActionMissed { action: String, due: Time, ended: &'static str } =>
        "the action `{action}` was due at {due}, but {ended} ended first";
    /// An action was planned for a time after the traffic's end
    Note "action_after_traffic" ActionAfterTraffic { action: String } =>
        "the action `{action}` was not due until the traffic had ended";
    /// The command of a probe failed, or did not print one number
    Fault "probe_failed" ProbeFailed { probe: String, why: String } => "the probe `{probe}` failed: {why}";

    // The live drivers. A `port` is written with its device, as in "port `a` (eth0)".

    /// A port's link went down during the trial
    Fault "link_lost" LinkLost { port: String } => "{port} lost its link";
    /// The tester could not take a link down or bring it up while that could test anything
    Fault "link_change_failed" LinkChangeFailed { name: String, state: &'static str, why: String } =>
        "the link of port `{name}` did not go {state} as planned: {why}";
    /// The tester changed a link later than the lab's `lateness` allows
    Doubt "late" LinkChangeLate { name: String, by: Time } => "the tester changed the link of port `{name}` {by} late";
    /// A port's counters could not be read
    Fault "port_unreadable" PortUnreadable { why: String } => "{why}";
    /// A port's driver refused to send
    Fault "send_failed" SendFailed { name: String, error: String } => "port `{name}` could not send: {error}";
    /// The tester dropped frames that had arrived
    Fault "rx_dropped" RxDropped { frames: u64, port: String } =>
        "the tester dropped {frames} frames that arrived on {port}\n\
         lower the rate, give the tester idle CPUs, or enlarge the NIC's receive ring";
    /// Frames were lost between a port and its tap, so the device's neighbour may have been held up
    Doubt "tap_dropped" TapDropped { frames: u64, port: String } =>
        "the tester dropped {frames} frames between {port} and its tap, so a failure may be the tester's\n\
         send less to and from the tap, and leave room for it on the link";
    /// The tester's NIC ran out of buffers to receive into
    Fault "rx_starved" RxStarved { port: String } =>
        "{port} ran out of buffers to receive into, so the tester may have missed frames\n\
         lower the rate, or give the tester idle CPUs";
    /// `net_af_packet` reassembled IPv4 fragments, or kept lone ones
    Fault "fragments_hidden" FragmentsHidden { port: String } =>
        "IPv4 fragments reached this host, and {port} does not show them as they came\n\
         use `driver = \"linux\"`, since `net_af_packet` has the kernel reassemble them";
    /// The tester dropped frames that it had counted as sent
    Fault "tx_dropped" TxDropped { frames: u64, port: String } =>
        "the tester dropped {frames} frames that should have left {port}\n\
         look for an egress filter (`tc filter`, `nft list ruleset`) and at the driver's counters (`ethtool -S`)";
    /// A qdisc of the tester dropped frames
    Fault "qdisc_dropped" QdiscDropped { frames: u64, port: String, interface: String } =>
        "a qdisc of {port} dropped {frames} frames before they left the tester\n\
         find it with `tc -s qdisc`, and remove it, as in `tc qdisc del dev {interface} root`";
    /// A qdisc of the tester still held frames when the trial ended
    Fault "qdisc_held" QdiscHeld { frames: u64, port: String, interface: String } =>
        "a qdisc of {port} still held {frames} frames when the trial ended, so the device never got them\n\
         find it with `tc -s qdisc`, and remove it, as in `tc qdisc del dev {interface} root`";
    /// A qdisc of the tester shaped the traffic
    Fault "qdisc_delayed" QdiscDelayed { port: String, interface: String } =>
        "a qdisc of {port} held frames back, so the device did not get them at the planned pace\n\
         find it with `tc -s qdisc`, and remove it, as in `tc qdisc del dev {interface} root`";
    /// A qdisc of the tester was full, and frames left only when they were sent again
    Doubt "qdisc_full" QdiscFull { frames: u64, port: String, interface: String } =>
        "the qdisc of {port} was full {frames} times, so frames waited in the tester\n\
         lower the rate, or run `tc qdisc replace dev {interface} root pfifo limit 10000`";
    /// The tester's kernel refused frames, which were offered again
    Note "kernel_refused" KernelRefused { port: String } =>
        "the kernel refused frames on {port}, which held up the sender; \
         look for a qdisc or an egress filter there, or for a smaller MTU at the other end of a veth";
    /// An XDP program on the tester's interface may have taken arrivals
    Fault "xdp_attached" XdpAttached { port: String, interface: String } =>
        "an XDP program on {port} may have taken frames before the tester saw them\n\
         remove it, as in `ip link set dev {interface} xdp off`";
    /// An `xdp` port copies its frames, which is slower than zero-copy
    Note "xdp_copies" XdpCopies { interface: String, why: String } =>
        "AF_XDP on {interface} is not zero-copy, since {why}";
    /// An `xdp` port on a virtual interface copies what it sends, and receives as `linux` does
    Note "xdp_only_sends" XdpOnlySends { interface: String, why: String } =>
        "AF_XDP on {interface} is not zero-copy, and only sends: a packet socket receives, since {why}";
    /// A gateway did not answer on a VLAN that frames should get through on
    Doubt "gateway_silent_on_vlan" GatewaySilentOnVlan { gateway: IpAddr, name: String, vlan: String } =>
        "gateway {gateway} of port `{name}` did not answer on {vlan}, so frames there went to its MAC on another VLAN\n\
         check the device's VLANs and the port's `address`, or give `gateway` as a MAC";
    /// A gateway did not answer on a VLAN whose frames should be dropped
    Note "gateway_silent_on_denied_vlan" GatewaySilentOnDeniedVlan { gateway: IpAddr, name: String, vlan: String } =>
        "gateway {gateway} of port `{name}` did not answer on {vlan}, so frames there went to its MAC on another VLAN";
    /// A gateway has several MACs, and a stream has too many VLANs to ask on each
    Doubt "too_many_vlans" TooManyVlans { gateway: IpAddr, stream: String } =>
        "gateway {gateway} has several MACs, and was not asked on every VLAN of `{stream}`; split it into smaller streams";
    /// A port's driver does not count the frames that it drops
    Doubt "drops_unknown" DropsUnknown { port: String } =>
        "{port} does not count its own drops, so loss may be the tester's";
    /// A receive ring may have overflowed, on a NIC that may not count what it then drops
    Doubt "rx_ring_filled" RxRingFilled { port: String } =>
        "the receive ring of {port} may have overflowed, so loss may be the tester's\n\
         lower the rate, or give the tester idle CPUs";
    /// A port discarded frames that were too long for it
    Doubt "rx_oversize" RxOversize { frames: u64, port: String } =>
        "{port} discarded {frames} frames for their length, so loss may be the tester's\n\
         if the device adds headers, write them in `arrives`; on a kernel interface, raise the MTU";
    /// A NIC that filters by MAC or VLAN may have dropped the frames that a stream lost
    Doubt "nic_filters" NicFilters { port: String, stream: String, mac: MacAddr } =>
        "{port} may pass only untagged frames from and to its own MAC, so the loss of `{stream}` may be the tester's\n\
         give the port `mac = \"{mac}\"` in the lab file, and send no other MAC or VLAN through it";
    /// The host's clock was set during the trial
    Fault "clock_stepped" ClockStepped =>
        "the time of day was set during the trial, so the kernel's timestamps are wrong";
    /// A NIC discarded frames with a bad FCS or length
    Note "rx_errors" RxErrors { frames: u64, port: String } =>
        "{port} discarded {frames} frames with a bad FCS or length";
    /// A port with several queues sent on one
    Note "one_tx_queue" OneTxQueue { name: String } =>
        "port `{name}` sent on one queue, since its frames may wait long for each other on the link";
    /// A NIC obeys pause frames, which hide loss
    Note "pause_frames" PauseFramesOn { interface: String } =>
        "{interface} uses pause frames, which hide loss: run `ethtool -A {interface} autoneg off rx off tx off`";
    /// A DPDK port would not turn off pause frames
    Note "pause_frames" PauseFramesStayOn { device: String } =>
        "{device} would not turn off pause frames, which hide loss";
    /// A CPU of the tester is on another NUMA node than its NIC
    Note "remote_numa_node" RemoteNumaNode { cpu: usize, node: u32, device: String } =>
        "CPU {cpu} is not on NUMA node {node} with {device}, which slows the tester: choose `cores` from that node";
    /// DPDK's `net_af_packet` changes the tags or fragments that arrive
    Note "af_packet_alters_frames" AfPacketAlters { device: String, change: &'static str, stream: String } =>
        "net_af_packet on {device} {change} of `{stream}`: use the `linux` driver for it";

    // Other makers' testers, through the `otg` driver.

    /// The tester did not send the planned number of frames of one stream
    Fault "wrong_frame_count" StreamMiscounted { sent: Quantity, planned: Quantity, stream: String } =>
        "the tester did not offer the planned load: it sent {sent} of {planned} frames of `{stream}`";
    /// The tester counted more arrivals than it sent
    Fault "more_arrived_than_sent" MoreArrivedThanSent { arrived: Quantity, sent: Quantity, stream: String } =>
        "{arrived} frames of `{stream}` arrived of {sent} sent, so its loss is unknown";
    /// The tester sent faster or slower than planned
    Fault "off_pace" AheadOfPace { stream: String, at: Time, due: Time } =>
        "the tester was too fast: at {at} it had sent all the frames of `{stream}` that are due by {due}";
    /// The tester sent slower than planned, or paused
    Fault "off_pace" BehindPace { stream: String, at: Time, due: Time } =>
        "the tester was too slow: at {at} it had not finished the frames of `{stream}` that are due by {due}; \
         lower the rate or, if its counters lag, raise `tolerance.lateness`";
    /// The tester's counters strayed from the planned pace for a while
    Doubt "late" Drifted { stream: String, by: Time } =>
        "the tester's count of `{stream}` strayed {by} from the planned pace; \
         if its counters lag, raise `tolerance.lateness`";
    /// The tester's answers came too slowly to show that it kept the planned pace
    Fault "pace_unseen" PaceUnseen { stream: String, within: Time } =>
        "the tester answered so slowly that the timing of `{stream}` is known only to within {within}; \
         send for longer, or raise `tolerance.lateness`";
    /// The tester answered its start so late that timed actions may have missed the traffic
    Fault "actions_untimed" ActionsUntimed { by: Time } =>
        "the traffic may have begun {by} before the tester said so, and the actions were as late; \
         if that will do, raise `tolerance.lateness`";
    /// The tester gave figures that no trial can give
    Fault "impossible_figures" ImpossibleFigures { stream: String, why: &'static str } =>
        "the tester's figures for `{stream}` cannot be right: {why}";
    /// The tester counted more on a port than its link can carry
    Fault "impossible_figures" BeyondPortSpeed { name: String } =>
        "the tester counted more on port `{name}` than its link can carry; check the port's `speed`";
    /// The tester counts frames without telling them apart
    Note "counts_only" CountsOnly =>
        "OTG counts frames without telling them apart, so a duplicate can hide a loss, and a damaged frame may be counted";
    /// The tester's timing is known only from polling
    Note "polled" Polled => "the tester's timing is known only from polling, and its own drops are not known";
    /// The tester got an approximation of the spec
    Note "approximated" Approximated { what: String } => "{what}";
    /// The tester's controller gave a warning
    Note "controller_warning" ControllerWarning { warning: String } => "{warning}";

    // The `trex` driver.

    /// A frame left a TRex port earlier or later than planned
    Fault "off_pace" FrameOffPace { stream: String, by: Time, early_or_late: &'static str } =>
        "the tester did not offer the planned load: a frame of `{stream}` left {by} {early_or_late}";
    /// A TRex port's card dropped frames that arrived, or found them damaged
    Fault "rx_dropped" TrexRxErrors { frames: u64, port: String } =>
        "{port} dropped or found damaged {frames} frames that arrived, and TRex does not say which";
    /// TRex did not capture or count every frame
    Fault "trex_missed_frames" TrexCaptureMissed { frames: u64 } =>
        "TRex did not capture {frames} frames; send fewer, or lower `trex.capture_frames` so that it only counts them";
    /// TRex had no group for some marked frames
    Fault "trex_missed_frames" TrexUnattributed { frames: u64 } =>
        "TRex could not tell to which stream {frames} frames belong; is other marked traffic reaching its ports?";
    /// As many frames arrived without TRex's mark as a stream lost
    Doubt "trex_unmarked_arrivals" TrexUnmarkedArrivals { frames: u64, stream: String } =>
        "{frames} frames arrived that TRex could not tell apart, and they may be those that `{stream}` lacks; \
         if the device changes their outer IP header, send few enough for them to be captured";
    /// A TRex port cannot receive frames for another MAC than its own
    Note "trex_not_promiscuous" TrexNotPromiscuous { port: String } =>
        "{port} cannot be made promiscuous, so it receives only if the lab file gives its card's own `mac`";
    /// A TRex port could not answer ARP or neighbour discovery during the trial
    Note "trex_not_answering" TrexDeaf =>
        "TRex's cards answer no ARP while they count streams, so the device needs entries that outlast the trial";
    /// TRex captured the trial's frames, with timestamps from its software
    Note "trex_captured" TrexCaptured => "TRex captured these frames, and their latency includes its own software path";
    /// TRex counts frames without telling them apart
    Note "counts_only" TrexCounted =>
        "TRex counted these frames without telling them apart, so a duplicate can hide a loss, and a damaged frame \
         may be counted";
    /// The latency is from TRex's histogram, rounded up to one significant digit
    Note "trex_latency_rounded" TrexLatencyRounded =>
        "each frame's latency is rounded up to one significant digit, or to 10us, and includes TRex's software path";

    // Captures, through `verify`.

    /// The reading of the captures was interrupted
    Fault "interrupted" ReadingInterrupted => "the reading of the captures was interrupted";
    /// The captures hold no frame of the trial
    Fault "trial_not_in_captures" TrialNotInCaptures { causes: String } =>
        "no frame of this trial is in the captures, so nothing shows that it was sent{causes}\n\
         check the files and the `--set` values, or give `--tx` too";
    /// The captures hold several trials with the same traffic
    Fault "several_trials_in_captures" SeveralTrials { first: u16, others: String } =>
        "the captures hold several trials with this traffic: tag {first} comes first, and there is also {others}\n\
         choose one with `--tag`";
    /// The captured frames are not those that the spec sends
    Fault "other_frames_in_captures" OtherFramesSent { stream: String, difference: String } =>
        "`{stream}` did not leave as the spec sends it: {difference}\n\
         check the files, the spec and the `--set` values";
    /// The frames that arrived are not those that the spec sends, and no transmit capture shows what was sent
    Fault "other_frames_in_captures" OtherFramesArrived { stream: String, difference: String } =>
        "nothing shows that `{stream}` was sent as the spec has it: {difference}\n\
         check the files and the `--set` values; if the device changes this, give `--tx` too, or say so in `arrives`";
    /// The captures hold signed frames that the trial does not send
    Fault "other_frames_in_captures" OtherTraffic { why: String } =>
        "the captures hold other traffic than this trial's: {why}\ncheck the files, the spec and the `--set` values";
    /// A capture is from `run --capture`, and that run was invalid
    Fault "captured_run_invalid" RunWasInvalid { file: String, why: String } =>
        "{file} is the capture of an invalid run: {why}\nmend that, and run the test again";
    /// A capture is from `run --capture`, and that run had a doubt
    Doubt "captured_run_in_doubt" RunWasInDoubt { file: String, why: String } =>
        "{file} is the capture of a run in which {why}";
    /// No frame of an unsigned stream was recognised, and many unknown frames arrived
    Doubt "unsigned_stream_not_found" UnsignedStreamNotFound { stream: String, foreign: Quantity } =>
        "no frame of `{stream}` is in the captures, but {foreign} unknown ones are, which may be another spec's; \
         check the `--set` values, or give `--tx` too";
    /// A capture lacks frames that the verdict needs
    Fault "capture_incomplete" TxCaptureIncomplete { why: String } => "{why}";
    /// A receive capture lacks frames, and frames are lost
    Fault "capture_incomplete" RxCaptureIncomplete { why: String } =>
        "{why}, so the frames that are missing may have arrived";
    /// A capture lacks frames, but every expected frame is in it
    Note "capture_has_gaps" CaptureHasGaps { why: String } => "{why}";
    /// The transmit captures hold the same frame twice
    Fault "sent_twice" SentTwice { frames: Quantity } => "the transmit captures hold {frames} frames twice";
    /// A transmit capture took more or less time than planned
    Fault "off_pace" PortOffPace { name: String, by: Time, more_or_less: &'static str } =>
        "the tester did not offer the planned load: port `{name}` took {by} {more_or_less} than planned";
    /// A stream ran ahead of the others in a transmit capture
    Fault "off_pace" StreamRanAhead { stream: String, by: Time } =>
        "the tester did not offer the planned load: `{stream}` ran {by} ahead of the other streams of its port";
    /// The arrivals of a stream do not keep the planned pace
    Fault "off_pace" ArrivalsOffPace { stream: String, by: Time } =>
        "the arrivals of `{stream}` end {by} off the plan, so it may not have been sent at its rate; give `--tx` with \
         a capture of what really left";
    /// The send times in the signatures of a stream are not those of the plan
    Fault "off_pace" SignedOffPace { stream: String, by: Time, earlier_or_later: &'static str } =>
        "by their signatures, frames of `{stream}` left {by} {earlier_or_later} than planned, so it was not sent at its rate\n\
         check the files, the `--set` values and the lab file";
    /// One port began later than another, or their captures do not share a clock
    Fault "ports_out_of_step" PortsOutOfStep { name: String, by: Time } =>
        "port `{name}` began {by} after another port, or their captures do not share a clock";
    /// Frames without a signature may be too far from the plan to be recognised
    Doubt "unsigned_frames_unplaced" UnsignedFramesUnplaced =>
        "as many frames are unknown as unsigned frames are lost; they may be too far from the plan to be known";
    /// A capture's clock jumps too far ahead for frames without a signature to be recognised
    Doubt "unsigned_frames_unplaced" CaptureJumpsAhead =>
        "a capture jumps too far ahead in the plan for unsigned frames to be known after it; check its clock, or sign them";
    /// The trial was judged from these files
    Note "judged_from_captures" JudgedFromCaptures { files: String } => "judged from captures: {files}";
    /// A capture is an export, so no device took part
    Note "capture_is_export" CaptureIsExport { file: String } =>
        "{file} is an export: each frame is taken to arrive where it is sent";
    /// A sending port has no `--tx`
    Note "no_tx_capture" NoTxCapture { ports: String } =>
        "with no `--tx` for {ports}, every planned frame is assumed to have been sent on time";
    /// A port has no `--rx`
    Note "no_rx_capture" NoRxCapture { ports: String } =>
        "with no `--rx` for {ports}, nothing that arrived there is counted";
    /// A receive capture holds frames that were leaving its port
    Note "leaving_frames_in_capture" LeavingFrames { frames: Quantity } =>
        "frames taken as leaving the port on which they were captured: {frames}";
    /// A capture has no Ethernet headers
    Note "no_ethernet_headers" NoEthernetHeaders =>
        "a capture has no Ethernet headers, so a VLAN tag that the device added would not be seen";
    /// A capture has no timestamps
    Note "no_timestamps" NoTimestamps =>
        "a capture has no timestamps, so the rate at which frames were sent is not checked";
    /// Latency rests on two captures sharing a clock
    Note "latency_between_captures" LatencyBetweenCaptures =>
        "latency runs from one capture to the other, which are assumed to share a clock";
    /// Latency is counted from each frame's time in the export
    Note "latency_from_export" LatencyFromExport => "latency runs from each frame's time in the exported pcap";
}
