//! Lengths of time, fixed or drawn at random.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use fastrand::Rng;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor, value::MapAccessDeserializer};

/// From zero to [`Span::LONGEST`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// No run lasts longer.
    pub const LONGEST: Self = Self::from_secs(3650 * 86_400);

    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub fn try_from_secs(seconds: f64) -> Result<Self, String> {
        match (0.0..=Self::LONGEST.seconds()).contains(&seconds) {
            true => Ok(Self::from_millis((seconds * 1000.0).round() as u64)),
            false => Err("a length of time must be between 0 and 3650d".into()),
        }
    }

    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_units = || Some(windlass_api::parse_duration(text).ok()?.as_secs_f64());
        match text.parse().ok().or_else(with_units) {
            Some(seconds) => Self::try_from_secs(seconds),
            None => Err(format!("{text:?} is not a length of time such as 90s, 1h30m or 2d")),
        }
    }
}

/// The two largest units: `3d 4h`, `12m 5s`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let parts = [
            (seconds / 86_400, 'd'),
            (seconds / 3600 % 24, 'h'),
            (seconds / 60 % 60, 'm'),
            (seconds % 60, 's'),
        ];
        let first = parts.iter().position(|(count, _)| *count > 0).unwrap_or(3);
        write!(f, "{}{}", parts[first].0, parts[first].1)?;
        match parts.get(first + 1) {
            Some((count @ 1.., unit)) => write!(f, " {count}{unit}"),
            _ => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match RandomSpan::deserialize(input)? {
            RandomSpan::Fixed(span) => Ok(span),
            _ => Err(de::Error::custom("this length of time cannot be random")),
        }
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A length of time such as `90s`, `1h30m` or `2d`. A number is seconds.",
            "type": ["string", "number"],
        })
    }
}

/// A length of time, fixed or drawn at random.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum RandomSpan {
    Fixed(Span),
    /// Uniform.
    Between {
        min: Span,
        max: Span,
    },
    /// Exponential: the gaps between independent events.
    Around {
        mean: Span,
    },
    /// Log-normal: mostly short, with a long tail.
    Skewed {
        median: Span,
        p95: Span,
    },
}

impl RandomSpan {
    pub fn draw(self, rng: &mut Rng) -> Duration {
        const STANDARD_NORMAL_P95: f64 = 1.644_853_627;
        let mut exponential = || -(1.0 - rng.f64()).ln();
        let seconds = match self {
            Self::Fixed(span) => return span.0,
            Self::Between { min, max } => {
                min.seconds() + (max.seconds() - min.seconds()) * rng.f64()
            }
            Self::Around { mean } => mean.seconds() * exponential(),
            Self::Skewed { median, p95 } => {
                // Box and Muller's transform.
                let normal =
                    (2.0 * exponential()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
                median.seconds()
                    * (p95.seconds() / median.seconds()).powf(normal / STANDARD_NORMAL_P95)
            }
        };
        Span::try_from_secs(seconds).unwrap_or(Span::LONGEST).0
    }
}

/// Written out because an untagged enum would hide which field is misspelt.
impl<'de> Deserialize<'de> for RandomSpan {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(SpanVisitor)
    }
}

struct SpanVisitor;

impl<'de> Visitor<'de> for SpanVisitor {
    type Value = RandomSpan;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a length of time such as 90s, 1h30m or 2d")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<RandomSpan, E> {
        text.parse().map(RandomSpan::Fixed).map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<RandomSpan, E> {
        Span::try_from_secs(seconds).map(RandomSpan::Fixed).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<RandomSpan, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<RandomSpan, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<RandomSpan, M::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            min: Option<Span>,
            max: Option<Span>,
            mean: Option<Span>,
            median: Option<Span>,
            p95: Option<Span>,
        }
        let Fields { min, max, mean, median, p95 } =
            Fields::deserialize(MapAccessDeserializer::new(map))?;
        match (min, max, mean, median, p95) {
            (Some(min), Some(max), None, None, None) if min <= max => {
                Ok(RandomSpan::Between { min, max })
            }
            (None, None, Some(mean), None, None) => Ok(RandomSpan::Around { mean }),
            (None, None, None, Some(median), Some(p95)) if !median.0.is_zero() && median <= p95 => {
                Ok(RandomSpan::Skewed { median, p95 })
            }
            _ => Err(de::Error::custom(
                "give `min` and a larger `max`, or `mean`, or a positive `median` and a larger `p95`",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_of_time_are_read_as_people_write_them() {
        for text in ["5400", "90m", "1h30m", "1h 30m", "1.5h", "01:30:00", "PT1H30M"] {
            assert_eq!(text.parse(), Ok(Span::from_secs(5400)), "{text}");
        }
        assert_eq!("2d".parse(), Ok(Span::from_secs(172_800)));
        for text in ["", "soon", "-5m", "NaN", "1e300", "1 month", "4000d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn draws_follow_the_figures_that_describe_them() {
        let sorted = |span: RandomSpan| {
            let mut rng = Rng::with_seed(1);
            let mut draws: Vec<_> =
                (0..20_000).map(|_| span.draw(&mut rng).as_secs_f64()).collect();
            draws.sort_by(f64::total_cmp);
            draws
        };
        let near = |found: f64, wanted: f64| (found / wanted - 1.0).abs() < 0.05;
        let (short, long) = (Span::from_secs(100), Span::from_secs(900));
        let skewed = sorted(RandomSpan::Skewed { median: short, p95: long });
        assert!(near(skewed[10_000], 100.0) && near(skewed[19_000], 900.0));
        assert!(near(sorted(RandomSpan::Around { mean: short }).iter().sum::<f64>(), 2e6));
        let between = sorted(RandomSpan::Between { min: short, max: long });
        assert!(near(between[0], 100.0) && near(between[19_999], 900.0));
    }
}
