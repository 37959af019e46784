use std::fmt;

use serde::{Deserialize, Serialize};

/// Wall-clock time in milliseconds since 1970. For display and retention only: deadlines and
/// durations use the monotonic clock, which does not jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    /// Zero if the clock has been set back since.
    pub fn elapsed_ms(self) -> u64 {
        u64::try_from(Self::now().0 - self.0).unwrap_or(0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.0).unwrap_or_default())
    }
}
