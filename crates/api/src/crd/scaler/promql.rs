//! A tenant's PromQL, which reaches Prometheus only as it is printed from its syntax tree.

use std::panic::catch_unwind;
use std::sync::LazyLock;

use promql_parser::label::{MatchOp, Matcher};
use promql_parser::parser::token::{T_EQL_REGEX, T_NEQ_REGEX};
use promql_parser::parser::{self, Expr, MatrixSelector, VectorSelector};
use regex::Regex;
use windlass_core::object::{Operator, Requirement, Selector};

use crate::translate::terms::quoted;

pub(super) const LONGEST_QUERY: usize = 4096;
/// The syntax tree is walked by recursion.
const MOST_OPERATORS: usize = 256;
/// Each is compiled.
const MOST_PATTERNS: usize = 16;

pub(crate) fn parse(text: &str) -> Result<Expr, String> {
    let operators = text.matches(|c| "([+-*/%^<>=".contains(c)).count();
    let patterns = text.matches('~').count();
    if text.len() > LONGEST_QUERY || operators > MOST_OPERATORS || patterns > MOST_PATTERNS {
        return Err(format!(
            "a query has at most {LONGEST_QUERY} bytes, {MOST_OPERATORS} operators and brackets, \
             and {MOST_PATTERNS} regular expressions"
        ));
    }
    // The parser panics on a duration that overflows. No other such slip may end the process.
    static SECONDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?:[\[:]|offset)[\s+-]*([0-9.][0-9.e+]*)").expect("it is valid")
    });
    let mut durations = SECONDS.captures_iter(text).filter_map(|it| it[1].parse::<f64>().ok());
    let parsed = match durations.any(|seconds| seconds > 1e18) {
        true => None,
        false => catch_unwind(|| parser::parse(text)).ok(),
    };
    let parsed = parsed.unwrap_or(Err("a duration is too long".into()));
    parsed.map_err(|cause| format!("{} is not valid PromQL: {cause}", quoted(text)))
}

/// The query with `selector` on every series that it reads, and `namespace`, a label and its value.
pub fn narrowed(
    query: &str,
    selector: &Selector,
    namespace: Option<(&str, &str)>,
) -> Result<String, String> {
    let mut matchers = matchers(selector)?;
    matchers.extend(namespace.map(|(label, value)| Matcher::new(MatchOp::Equal, label, value)));
    let mut tree = parse(query)?;
    each_selector(&mut tree, &mut |series| {
        if let Some((label, own)) = namespace {
            let mut rules = series.matchers.matchers.iter();
            if rules.any(|rule| rule.name == label && !rule.is_match(own)) {
                return Err("the query may read only this namespace's series".into());
            }
        }
        series.matchers.matchers.extend(matchers.iter().cloned());
        Ok(())
    })?;
    Ok(tree.to_string())
}

/// The library's own walk leaves out an aggregation's parameter.
fn each_selector(
    tree: &mut Expr,
    visit: &mut impl FnMut(&mut VectorSelector) -> Result<(), String>,
) -> Result<(), String> {
    let children: Vec<&mut Box<Expr>> = match tree {
        Expr::VectorSelector(series) | Expr::MatrixSelector(MatrixSelector { vs: series, .. }) => {
            return plain(series).and_then(|()| visit(series));
        }
        Expr::NumberLiteral(_) | Expr::StringLiteral(_) => Vec::new(),
        Expr::Aggregate(it) => it.param.iter_mut().chain([&mut it.expr]).collect(),
        Expr::Unary(it) => vec![&mut it.expr],
        Expr::Binary(it) => vec![&mut it.lhs, &mut it.rhs],
        Expr::Paren(it) => vec![&mut it.expr],
        Expr::Subquery(it) => vec![&mut it.expr],
        Expr::Call(it) if it.func.name != "info" => it.args.args.iter_mut().collect(),
        Expr::Call(_) | Expr::Extension(_) => {
            return Err("info() reads series that the query does not name".into());
        }
    };
    children.into_iter().try_for_each(|child| each_selector(child, visit))
}

fn plain(series: &VectorSelector) -> Result<(), String> {
    match series.matchers.or_matchers.is_empty() {
        true => Ok(()),
        false => Err("Prometheus takes no `or` between label matchers".into()),
    }
}

fn matchers(selector: &Selector) -> Result<Vec<Matcher>, String> {
    let matcher = |Requirement { key, operator }: &Requirement| {
        let any_of = |token, values: &[_]| {
            let values = values.iter().map(|it: &std::sync::Arc<str>| regex::escape(it));
            Matcher::new_matcher(token, key.to_string(), Vec::from_iter(values).join("|"))
        };
        match operator {
            Operator::In(values) if values.len() == 1 => {
                Ok(Matcher::new(MatchOp::Equal, key, &values[0]))
            }
            Operator::In(values) => any_of(T_EQL_REGEX, values),
            Operator::NotIn(values) => any_of(T_NEQ_REGEX, values),
            Operator::Exists => Ok(Matcher::new(MatchOp::NotEqual, key, "")),
            Operator::DoesNotExist => Ok(Matcher::new(MatchOp::Equal, key, "")),
            Operator::Gt(_) | Operator::Lt(_) => Err("a label selector cannot compare".into()),
        }
    };
    selector.0.iter().map(matcher).collect()
}

/// The series of one name whose labels match.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    matchers: Vec<Matcher>,
}

impl Series {
    /// From `name` or `name{label="value"}`.
    pub fn new(text: &str, selector: &Selector) -> Result<Self, String> {
        match parse(text)? {
            Expr::VectorSelector(VectorSelector {
                name: Some(name),
                matchers: own,
                offset: None,
                at: None,
            }) if own.or_matchers.is_empty() => {
                Ok(Self { name, matchers: [own.matchers, matchers(selector)?].concat() })
            }
            _ => {
                Err(format!(r#"{} is not written as name or name{{label="value"}}"#, quoted(text)))
            }
        }
    }

    /// `label` gives the empty text for a label that is absent.
    pub fn accepts<T: AsRef<str>>(&self, label: impl Fn(&str) -> T) -> bool {
        self.matchers.iter().all(|rule| rule.is_match(label(&rule.name).as_ref()))
    }
}
