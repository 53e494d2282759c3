//! Exact numbers, and the units that they carry.

mod clock;
mod exact;
mod quantity;
mod show;
mod spelling;

pub use clock::{FinePicos, Nanos, Picos};
pub use exact::Exact;
pub use quantity::{BitRate, FrameRate, Quantity, Time, Unit};
pub use spelling::unit_spellings;
