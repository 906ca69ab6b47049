//! Device selectors and derived attributes, in the CEL environment that Kubernetes gives them.

mod cost;
mod library;
#[cfg(test)]
mod tests;
mod values;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::{Context, Env, IdedExpr, Value};
use rustc_hash::FxHashMap;
use windlass_core::object::{Attribute, Description, Expression, Name, Program};

/// The API server's limit.
const MAX_SOURCE_BYTES: usize = 10 * 1024;
const MAX_NESTING: u16 = 32;
/// The parser and the interpreter recurse, with large frames. Only what is used of this stack is
/// ever resident.
const LARGE_STACK_BYTES: usize = 128 << 20;
/// Trees up to this deep, which is nearly all, are evaluated on the caller's stack.
const SHALLOW: usize = 10;
const MAX_CACHED: usize = 1024;

static ENVIRONMENT: LazyLock<Arc<Env>> =
    LazyLock::new(|| library::environment().expect("no two overloads clash").into());

/// Every claim of a workload repeats the same text, so each text is parsed once.
pub fn compile(source: &str) -> Result<Expression, String> {
    type Cache = FxHashMap<Name, Result<Expression, String>>;
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!("the expression is longer than {MAX_SOURCE_BYTES} bytes"));
    }
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache.get(source) {
        return known.clone();
    }
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    let source = Name::from(source);
    let compiled = on_large_stack(|| parse(&source))
        .map(|program| Expression { source: source.clone(), program: Arc::new(program) });
    cache.insert(source, compiled.clone());
    compiled
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(LARGE_STACK_BYTES);
        let thread = thread.spawn_scoped(scope, work).map_err(|error| error.to_string())?;
        thread.join().unwrap_or_else(|_| Err("the CEL library failed".into()))
    })
}

fn parse(source: &str) -> Result<Compiled, String> {
    let parser = ENVIRONMENT.parser().max_recursion_depth(MAX_NESTING);
    let mut tree = parser.parse(source).map_err(|errors| match errors.errors.first() {
        Some(error) => format!("{} (at {}:{})", brief(&error.msg), error.pos.0, error.pos.1),
        None => "syntax error".into(),
    })?;
    let depth = cost::meter(&mut tree)?;
    Ok(Compiled { tree, depth })
}

struct Compiled {
    tree: IdedExpr,
    depth: usize,
}

impl Program for Compiled {
    fn evaluate(&self, device: &Arc<Description>, allowance: &mut u64) -> Result<Attribute, Name> {
        let mut evaluate = || {
            let mut context = Context::with_env(ENVIRONMENT.clone());
            context.add_variable_as_val("device", values::device(device));
            cost::measure(allowance, || {
                let value = Value::resolve_val(&self.tree, &context);
                values::attribute(value.map_err(|error| brief(&error.to_string()))?.as_ref())
            })
        };
        if self.depth <= SHALLOW { evaluate() } else { on_large_stack(evaluate) }
            .map_err(Name::from)
    }
}

/// Errors quote values, which may be long.
fn brief(message: &str) -> String {
    const MOST_CHARACTERS: usize = 200;
    message.lines().next().unwrap_or_default().chars().take(MOST_CHARACTERS).collect()
}
