//! prometheus-adapter's rules, which turn a metric's name into a query.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use promql_parser::label::METRIC_NAME;
use promql_parser::parser::{Expr, VectorSelector};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::crd::scaler::{MetricType, NamedMetric, Query, promql};
use crate::manifest::{Document, Error};

wire! {
    pub struct Configuration {
        pub rules: Vec<Rule>,
        pub external_rules: Vec<Rule>,
    }

    pub struct Rule {
        pub series_query: String,
        pub series_filters: Vec<Filter>,
        pub resources: Resources,
        pub name: Naming,
        pub metrics_query: String,
    }

    pub struct Filter {
        pub is: Option<String>,
        pub is_not: Option<String>,
    }

    pub struct Resources {
        pub template: String,
        pub overrides: BTreeMap<String, Override>,
        pub namespaced: Option<bool>,
    }

    pub struct Override {
        pub resource: String,
    }

    pub struct Naming {
        pub matches: String,
        pub r#as: String,
    }
}

/// Those of every ConfigMap, without the ones that cannot serve any metric.
#[derive(Default)]
pub(super) struct Rules {
    rules: Vec<Compiled>,
    external_rules: Vec<Compiled>,
}

struct Compiled {
    rule: Rule,
    series: VectorSelector,
    renames: Regex,
    /// Each with whether a series' name must match it.
    filters: Vec<(Regex, bool)>,
}

pub(super) struct Converted {
    pub query: Query,
    /// `None` if the rule reads every namespace.
    pub namespace_label: Option<String>,
}

/// The texts in a ConfigMap that configure the adapter.
pub fn configurations(document: &Document) -> Vec<String> {
    #[derive(Deserialize)]
    struct ConfigMap {
        data: BTreeMap<String, String>,
    }
    let map = (document.kind == "ConfigMap").then(|| document.decode::<ConfigMap>().ok());
    let texts = map.flatten().into_iter().flat_map(|map| map.data.into_values());
    texts.filter(|text| text.contains("seriesQuery") && text.contains("metricsQuery")).collect()
}

impl Rules {
    pub(super) fn read(documents: &[Document]) -> Result<Self, Error> {
        let mut all = Self::default();
        for document in documents {
            for text in configurations(document) {
                let unreadable = |cause: &dyn ToString| {
                    let cause = cause.to_string();
                    let cause = cause.lines().next().unwrap_or_default();
                    document.error(format!("cannot read prometheus-adapter's rules: {cause}"))
                };
                let value: Value = serde_saphyr::from_str(&text).map_err(|it| unreadable(&it))?;
                let one: Configuration =
                    serde_json::from_value(value).map_err(|it| unreadable(&it))?;
                all.rules.extend(one.rules.into_iter().filter_map(Compiled::new));
                all.external_rules.extend(one.external_rules.into_iter().filter_map(Compiled::new));
            }
        }
        Ok(all)
    }

    /// Of the rules that serve a metric, the adapter uses the last.
    pub(super) fn convert(
        &self,
        kind: MetricType,
        metric: &NamedMetric,
    ) -> Result<Converted, String> {
        let (rules, resource) = match (kind, &metric.described_object) {
            (MetricType::External, _) => (&self.external_rules, None),
            (_, Some(object)) => (&self.rules, Some(object.kind.to_lowercase())),
            _ => (&self.rules, Some("pod".into())),
        };
        let serving = rules.iter().rev().find_map(|compiled| {
            let rule = &compiled.rule;
            let label = match &resource {
                Some(resource) => rule.resources.label(resource)?,
                None => String::new(),
            };
            Some((rule, compiled.series_for(&metric.metric.name)?, label))
        });
        let (rule, series, label) =
            serving.ok_or("no prometheus-adapter rule in the input serves it")?;
        // The namespace and the metric's selector are added when the query is sent.
        let matchers = metric.described_object.as_ref().map(|it| format!("{label}={:?},", it.name));
        static FIELDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [r"Series\s*>>", r"LabelMatchers\s*>>\s*,?", r"GroupBy\s*>>"]
                .map(|field| Regex::new(&format!(r"<<\s*\.{field}")).expect("it is valid"))
        });
        let fields = FIELDS.iter().zip([series, matchers.unwrap_or_default(), label.clone()]);
        let query = fields.fold(rule.metrics_query.clone(), |query, (field, text)| {
            field.replace_all(&query, regex::NoExpand(&text)).into_owned()
        });
        if query.contains("<<") {
            return Err("its rule uses more than .Series, .LabelMatchers and .GroupBy".into());
        }
        let is_confined = rule.metrics_query.contains(".LabelMatchers")
            && rule.resources.namespaced != Some(false);
        Ok(Converted {
            query: Query {
                query: promql::parse(&query)?.to_string(),
                pod_label: (kind == MetricType::Pods && label != "pod").then_some(label),
            },
            namespace_label: rule.resources.label("namespace").filter(|_| is_confined),
        })
    }
}

impl Resources {
    /// The label that names objects of this kind, which is given in lower case.
    fn label(&self, kind: &str) -> Option<String> {
        let is_kind =
            |name: &str| name.strip_prefix(kind).is_some_and(|it| ["", "s", "es"].contains(&it));
        let overridden = self.overrides.iter().find(|(_, it)| is_kind(&it.resource.to_lowercase()));
        let templated = self.template.replace(' ', "").replace("<<.Resource>>", kind);
        let templated = (!templated.is_empty() && !templated.contains("<<")).then_some(templated);
        overridden.map(|(label, _)| label.clone()).or(templated)
    }
}

impl Compiled {
    fn new(rule: Rule) -> Option<Self> {
        let Ok(Expr::VectorSelector(series)) = promql::parse(&rule.series_query) else {
            return None;
        };
        let matches = &rule.name.matches;
        let renames = Regex::new(if matches.is_empty() { ".*" } else { matches }).ok()?;
        let filters =
            rule.series_filters.iter().flat_map(|it| [(&it.is, true), (&it.is_not, false)]);
        let filters = filters.filter_map(|(text, wanted)| Some((text.as_ref()?, wanted)));
        let filters = filters.map(|(text, wanted)| Some((Regex::new(text).ok()?, wanted)));
        Some(Self { filters: filters.collect::<Option<_>>()?, series, renames, rule })
    }

    /// The adapter renames the series that Prometheus has. Without Prometheus, this guesses which
    /// series would get the name, and checks each guess the adapter's way.
    fn series_for(&self, metric: &str) -> Option<String> {
        let Self { rule, series: query, renames: pattern, filters } = self;
        let Naming { matches, r#as } = &rule.name;
        let whole = if pattern.captures_len() == 1 { "${0}" } else { "${1}" };
        let renamed = if r#as.is_empty() { whole } else { r#as };
        let is_selected = |series: &str| {
            let mut rules = query.matchers.matchers.iter().filter(|it| it.name == METRIC_NAME);
            query.name.as_ref().is_none_or(|name| name == series)
                && rules.all(|rule| rule.is_match(series))
                && filters.iter().all(|(filter, wanted)| filter.is_match(series) == *wanted)
        };
        let gets_the_name = |series: &str| {
            let mut name = String::new();
            pattern.captures(series).inspect(|parts| parts.expand(renamed, &mut name));
            name == metric
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
        let words = rule.series_query.split(|c| !is_name(c)).map(str::to_owned);
        let mut guesses =
            unrenamed(metric, matches, renamed).into_iter().chain([metric.into()]).chain(words);
        guesses.find(|it| it.chars().all(is_name) && is_selected(it) && gets_the_name(it))
    }
}

/// Undoes a renaming that keeps one part, such as `^(.*)_total$` to `${1}_per_second`.
fn unrenamed(metric: &str, pattern: &str, renamed: &str) -> Option<String> {
    let (before, after) = renamed.split_once("${1}").or_else(|| renamed.split_once("$1"))?;
    let kept = metric.strip_circumfix(before, after)?;
    let (prefix, rest) = pattern.trim_matches(['^', '$']).split_once('(')?;
    Some(format!("{prefix}{kept}{}", rest.split_once(')')?.1))
}
