//! Kubernetes' resource quantities.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// An exact amount in thousandths. As in the API server, anything finer is rounded up, and
/// anything above 2^63-1 is capped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity; write a number with an optional unit, as in 2, 500m or 16Gi")]
    Syntax(String),
    #[error("quantity {0:?} is negative")]
    Negative(String),
}

impl Quantity {
    const MAX: Self = Self(i64::MAX as u128 * 1000);

    pub fn from_units(units: u32) -> Self {
        Self(u128::from(units) * 1000)
    }

    pub fn from_milli(milli: u128) -> Self {
        Self(milli).min(Self::MAX)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn milli(self) -> i64 {
        i64::try_from(self.0).unwrap_or(i64::MAX)
    }

    pub fn exact_milli(self) -> i128 {
        self.0 as i128
    }

    /// Rounded up.
    pub fn units(self) -> i64 {
        i64::try_from(self.0.div_ceil(1000)).unwrap_or(i64::MAX)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0).min(Self::MAX)
    }
}

/// Exact, and with a unit only from a million up.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(&str, u128); 5] = [
            ("Ti", 1 << 40),
            ("Gi", 1 << 30),
            ("G", 1_000_000_000),
            ("Mi", 1 << 20),
            ("M", 1_000_000),
        ];
        let (whole, thousandths) = (self.0 / 1000, self.0 % 1000);
        if thousandths > 0 {
            return f.write_str(format!("{whole}.{thousandths:03}").trim_end_matches('0'));
        }
        match UNITS.iter().find(|(_, size)| whole > 0 && whole.is_multiple_of(*size)) {
            Some((unit, size)) => write!(f, "{}{unit}", whole / size),
            None => write!(f, "{whole}"),
        }
    }
}

impl serde::Serialize for Quantity {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl schemars::JsonSchema for Quantity {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        })
    }
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u64, i64)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(index) = DECIMAL.iter().position(|unit| *unit == suffix) {
        Some((1, 3 * index as i64 - 9))
    } else if let Some(index) = BINARY.iter().position(|unit| *unit == suffix) {
        Some((1 << (10 * (index + 1)), 0))
    } else {
        Some((1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_number = whole.len() + fraction.len() > 0 && !fraction.contains('.');
        let (factor, exponent) = scale(suffix)
            .filter(|_| is_number)
            .ok_or_else(|| QuantityError::Syntax(text.into()))?;

        // Long multiplication from the last digit, so that any number of digits is exact.
        let mut digits = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0');
        let mut place = exponent + 3 - fraction.len() as i64;
        let (mut milli, mut carry, mut inexact) = (0u128, 0, false);
        while let Some(digit) = digits.next().or((carry > 0).then_some(0)) {
            let product = u64::from(digit) * factor + carry;
            let digit = u128::from(product % 10);
            match place {
                ..0 => inexact |= digit > 0,
                _ => milli = milli.saturating_add(digit * 10u128.pow(place.min(30) as u32)),
            }
            carry = product / 10;
            place += 1;
        }
        match milli.saturating_add(inexact.into()) {
            1.. if text.starts_with('-') => Err(QuantityError::Negative(text.into())),
            milli => Ok(Self(milli).min(Self::MAX)),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl Visitor<'_> for TextOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, 500m or 16Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim_ascii().parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    /// The shortest text that reads back as this float is what was written: 0.1 is 100m, not 101m.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}
