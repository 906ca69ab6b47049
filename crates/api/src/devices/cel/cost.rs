//! Bounds the time and memory of one evaluation. The `cel` crate only counts loop iterations, so
//! each call in the tree is wrapped in one that charges for it and for the size of its result.

use std::cell::Cell;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, IdedExpr};
use windlass_core::object::MAX_EXPRESSION_COST;

pub(super) const CHARGE: &str = "@charge";
/// In elements, or quarters of a string's bytes. It keeps quadratic functions short.
pub(super) const MAX_WEIGHT: u64 = 2_048;
/// Compiling a regular expression.
const PATTERN_COST: i64 = 500;
/// Evaluation recurses once for each level.
const MAX_DEPTH: usize = 100;

thread_local! {
    /// `None` once the limit is exceeded.
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// `||` and `&&` absorb errors, so the budget is checked again at the end.
pub(super) fn measure<T>(
    allowance: &mut u64,
    evaluate: impl FnOnce() -> Result<T, String>,
) -> Result<T, String> {
    let limit = *allowance;
    LEFT.set(Some(limit));
    let result = evaluate();
    *allowance = LEFT.get().unwrap_or(0);
    match LEFT.get() {
        Some(_) => result,
        None if limit == MAX_EXPRESSION_COST => {
            Err(format!("it exceeds the cost limit of {limit}"))
        }
        None => Err(format!(
            "it exceeds the cost limit of {limit}, its share of what a pod's expressions may cost \
             on all of the cluster's devices; use simpler or fewer expressions"
        )),
    }
}

pub(super) fn charge<'b, 'v>(
    mut arguments: Vec<CowVal<'b, 'v>>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let fee = arguments[1].downcast_ref::<CelInt>().map_or(0, |fee| fee.inner().unsigned_abs());
    let weight = weight(arguments[0].as_ref());
    let left = LEFT.get().filter(|_| weight <= MAX_WEIGHT);
    LEFT.set(left.and_then(|left| left.checked_sub(fee + weight)));
    LEFT.get().map(|_| arguments.swap_remove(0)).ok_or(ExecutionError::Interrupted)
}

fn weight(value: &dyn Val) -> u64 {
    if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() as u64 / 4
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() as u64 / 4
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| 1 + weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| 1 + weight(key.inner()) + weight(item.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, weight)
    }
}

/// Returns the depth that the tree had.
pub(super) fn meter(tree: &mut IdedExpr) -> Result<usize, String> {
    wrap(tree, 0)
}

fn wrap(tree: &mut IdedExpr, depth: usize) -> Result<usize, String> {
    if depth > MAX_DEPTH {
        return Err(format!("the expression is nested more than {MAX_DEPTH} levels deep"));
    }
    let (children, fee): (Vec<&mut IdedExpr>, _) = match &mut tree.expr {
        Expr::Call(call) => {
            let fee = fee(call);
            (call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(), fee)
        }
        Expr::Comprehension(each) => {
            let each = &mut **each;
            // Charging the condition is what ends a loop whose body absorbs errors.
            let condition = &mut each.loop_cond;
            condition.expr = charged(condition, 1);
            let parts = [&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond];
            (parts.into_iter().chain([&mut each.loop_step, &mut each.result]).collect(), Some(1))
        }
        Expr::List(list) => {
            let fee = (!list.elements.is_empty()).then_some(1);
            (list.elements.iter_mut().collect(), fee)
        }
        Expr::Map(map) => {
            let fee = (!map.entries.is_empty()).then_some(1);
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            (entries.flatten().collect(), fee)
        }
        Expr::Select(select) => (vec![&mut select.operand], None),
        Expr::Struct(_) => return Err("selectors cannot construct messages".into()),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => return Ok(depth),
    };
    let mut deepest = depth;
    for child in children {
        deepest = deepest.max(wrap(child, depth + 1)?);
    }
    if let Some(fee) = fee {
        tree.expr = charged(tree, fee);
    }
    Ok(deepest)
}

fn charged(tree: &mut IdedExpr, fee: i64) -> Expr {
    let fee = IdedExpr { id: tree.id, expr: Expr::Literal(LiteralValue::Int(fee.into())) };
    let args = vec![IdedExpr { id: tree.id, expr: std::mem::take(&mut tree.expr) }, fee];
    Expr::Call(CallExpr { func_name: CHARGE.into(), target: None, args })
}

/// `None` for calls that make no new value.
fn fee(call: &CallExpr) -> Option<i64> {
    use operators::{CONDITIONAL, INDEX, LOGICAL_AND, LOGICAL_OR, NOT_STRICTLY_FALSE};
    match &*call.func_name {
        CHARGE | CONDITIONAL | INDEX | LOGICAL_AND | LOGICAL_OR | NOT_STRICTLY_FALSE => None,
        "matches" | "find" | "findAll" => Some(PATTERN_COST),
        _ => Some(1),
    }
}
