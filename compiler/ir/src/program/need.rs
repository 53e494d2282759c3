//! What a tester must be able to observe to give each result.

use super::{Direction, Figure, Metric, Statistic};

/// One thing that a tester may be able to observe. A result is measured only where all of its needs are provided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// How many frames and bytes were sent.
    Sent,
    /// The time for which the frames were sent.
    Duration,
    /// A view of what arrived on the ports that the frames were sent to.
    Arrivals,
    /// How many of the frames that were sent arrived there.
    Counts,
    /// The sizes of the frames that arrived.
    Sizes,
    /// Which frame each arrival is, so that a second copy is known for one.
    Identity,
    /// The order in which the frames arrived.
    Order,
    /// The frames that arrived on ports that they were not sent to.
    Strays,
    /// The payloads and checksums of the frames that arrived.
    Content,
    /// The headers of the frames that arrived, as the device left them.
    Headers,
    /// Which frames the device split into IP fragments.
    Fragments,
    /// Times of departure and of arrival, which may be on different clocks.
    Timestamps,
    /// One clock for both departures and arrivals.
    SharedClock,
    /// The latency of each frame, and not only the least, mean and greatest.
    FrameTimes,
    /// Which conversation of a flow each arrival belongs to.
    Conversations,
    /// That each reply of a flow answers its request as that arrived, which behind a NAT it does not.
    Replies,
    /// Which frame each arrival is and what it holds, so that a stream can be counted in parts.
    Parts,
    /// The Ethernet header, tags and labels of the frames that arrived.
    LinkHeaders,
}

impl Need {
    /// Completes the sentence "this back end does not see …".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Sent => "how many frames were sent",
            Self::Duration => "how long the frames were sent for",
            Self::Arrivals => "the frames that arrive",
            Self::Counts => "how many frames arrived",
            Self::Sizes => "the sizes of the frames that arrive",
            Self::Identity => "which frame each arrival is",
            Self::Order => "the order in which frames arrive",
            Self::Strays => "frames that arrive on a wrong port",
            Self::Content => "the content of the frames that arrive",
            Self::Headers => "the headers of the frames that arrive",
            Self::Fragments => "which frames arrive in fragments",
            Self::Timestamps => "when frames leave and arrive",
            Self::SharedClock => "departures and arrivals on one clock",
            Self::FrameTimes => "the latency of each frame",
            Self::Conversations => "which conversation a frame belongs to",
            Self::Replies => "whether a reply answers the request as it arrived",
            Self::Parts => "single frames, which selectors and this kind of result need",
            Self::LinkHeaders => "the Ethernet headers of the frames that arrive",
        }
    }
}

impl Metric {
    /// Everything that a tester must observe to give this result.
    ///
    /// The match has no wildcard, so that a new result does not compile until it says what it needs.
    pub fn needs(self) -> &'static [Need] {
        use Need::{
            Arrivals, Content, Conversations, Counts, Duration, FrameTimes, Headers, Identity, Order, Replies, Sent,
            SharedClock, Sizes, Strays, Timestamps,
        };
        match self {
            Self::Sent => &[Sent],
            Self::Received => &[Arrivals, Counts],
            Self::Lost | Self::Loss => &[Sent, Arrivals, Counts],
            Self::Outage => &[Sent, Arrivals, Counts, Duration],
            Self::LongestOutage => &[Need::Parts, Sent, Arrivals, Counts],
            Self::FirstArrival | Self::LastArrival => &[Need::Parts, Arrivals, Counts, Timestamps, SharedClock],
            Self::Ports | Self::Distinct => &[Need::Parts, Arrivals, Counts],
            Self::Duplicates => &[Arrivals, Counts, Identity],
            Self::Reordered => &[Arrivals, Counts, Order],
            Self::Misdirected => &[Strays],
            Self::Corrupted => &[Arrivals, Content],
            Self::Fragmented => &[Arrivals, Content, Need::Fragments],
            Self::Altered => &[Arrivals, Counts, Headers],
            Self::Pps(Direction::Tx) | Self::Bps(Direction::Tx) | Self::L2Bps(Direction::Tx) => &[Sent, Duration],
            Self::Pps(Direction::Rx) => &[Arrivals, Counts, Duration],
            Self::Bps(Direction::Rx) | Self::L2Bps(Direction::Rx) => &[Arrivals, Counts, Sizes, Duration],
            Self::Latency(Statistic::Min | Statistic::Mean | Statistic::Max) => {
                &[Arrivals, Counts, Timestamps, SharedClock]
            }
            Self::Latency(Statistic::PerMille(_)) => &[Arrivals, Counts, Timestamps, SharedClock, FrameTimes],
            Self::Jitter(_) => &[Arrivals, Counts, Timestamps, FrameTimes, Order],
            Self::Started => &[Conversations],
            Self::Completed | Self::Transactions => &[Arrivals, Counts, Conversations, Replies],
            Self::Cps | Self::Tps => &[Arrivals, Counts, Conversations, Replies, Duration],
            Self::Figure(figure) => match figure {
                Figure::Pps
                | Figure::UpperPps
                | Figure::ConditionalPps
                | Figure::Bps
                | Figure::Load
                | Figure::Share
                | Figure::Frames
                | Figure::BufferFrames
                | Figure::BufferTime
                | Figure::Connections => &[Sent, Arrivals, Counts],
                Figure::TaggedLatency => &[Arrivals, Timestamps, SharedClock, FrameTimes],
                Figure::TaggedJitter => &[Arrivals, Timestamps, FrameTimes],
                // A probe is read from the device, and `worst_latency` is predicted.
                Figure::Min | Figure::Max | Figure::Last | Figure::WorstLatency => &[],
                // These have no value unless the back end recorded the event.
                Figure::Start | Figure::End | Figure::Down | Figure::Up => &[],
                // The criteria of a search's block have needs of their own.
                Figure::Found => &[],
            },
        }
    }
}
