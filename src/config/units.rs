//! Times and sizes as people write them, on the command line and in settings.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::output::MIN_LOG_CAP;

/// Far beyond any use, and small enough to add to a clock without overflow.
const MAX_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Reads seconds (`30`, `0.5`) or a time with units (`500ms`, `1h30m`, `7d`).
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let with_units = || {
        let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let time = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => with_units(),
    };
    match time {
        Some(time) if time <= MAX_TIME => Ok(time),
        Some(_) => Err(format!("{text:?} is more than 100 years")),
        None => {
            Err(format!("{text:?} is not a time; write seconds (30) or add a unit (500ms, 5m, 1h30m, 7d)"))
        }
    }
}

/// Reads bytes (`4096`) or a size with a unit (`64MB`, `1.5GiB`).
pub fn parse_size(text: &str) -> Result<u64, String> {
    match text.trim().parse::<bytesize::ByteSize>() {
        Ok(size) if size.as_u64() <= i64::MAX as u64 => Ok(size.as_u64()),
        _ => Err(format!("{text:?} is not a size; write bytes (4096) or add a unit (64MB, 1GiB)")),
    }
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

pub(super) fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    parse_time(&as_text(Value::deserialize(input)?)).map(|time| time.as_secs_f64()).map_err(D::Error::custom)
}

/// A negative number means the same as 0.
pub(super) fn seconds_or_never<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    match Value::deserialize(input)? {
        value if value.as_f64().is_some_and(|seconds| seconds < 0.0) => Ok(0.0),
        value => seconds(value).map_err(D::Error::custom),
    }
}

pub(super) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    match parse_size(&as_text(Value::deserialize(input)?)).map_err(D::Error::custom)? {
        size if size < MIN_LOG_CAP => {
            Err(D::Error::custom(format!("{size} bytes is less than {MIN_LOG_CAP}")))
        }
        size => Ok(size),
    }
}

pub(super) fn optional_size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    Option::<Value>::deserialize(input)?.map(size).transpose().map_err(D::Error::custom)
}

/// A whole number from `MIN` up. The upper bound keeps sums and unit conversions from overflowing.
pub(super) fn whole<'de, D: Deserializer<'de>, T: From<u32>, const MIN: u32>(
    input: D,
) -> Result<T, D::Error> {
    let value = Value::deserialize(input)?;
    let range = f64::from(MIN)..=f64::from(u32::MAX);
    let number = as_text(value.clone()).trim().parse::<f64>().ok();
    match number.filter(|number| number.fract() == 0.0 && range.contains(number)) {
        Some(number) => Ok(T::from(number as u32)),
        None => Err(D::Error::custom(format!("{value} is not a whole number from {MIN} to {}", u32::MAX))),
    }
}

pub(super) fn optional_positive<'de, D: Deserializer<'de>, T: From<u32>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    Option::<Value>::deserialize(input)?.map(whole::<_, T, 1>).transpose().map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_or_have_units() {
        let cases = [
            ("30", 30_000),
            ("0.5", 500),
            ("500ms", 500),
            ("1h30m", 5_400_000),
            ("1.5m", 90_000),
            ("7d", 604_800_000),
            (" 2S ", 2000),
        ];
        for (text, ms) in cases {
            assert_eq!(parse_time(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        for text in ["", "-1", "-5s", "nan", "inf", "1e30", "soon", "1mo", "5 parsecs"] {
            assert!(parse_time(text).is_err_and(|error| error.contains(text)), "{text}");
        }
    }

    #[test]
    fn sizes_are_bytes_or_have_units() {
        for (text, bytes) in [("4096", 4096), ("64MB", 64_000_000), ("64 mib", 64 << 20), ("1.5GiB", 3 << 29)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "-1", "big", "12 apples", "99999999PB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
