//! The functions that Kubernetes adds to CEL, except those for URLs and named formats.

use std::cmp::Ordering;

use cel::common::functions::Function;
use cel::common::types::{
    BOOL_TYPE, CelBool, CelDouble, CelInt, CelList, CelString, DYN_TYPE, INT_TYPE, LIST_TYPE,
    STRING_TYPE, Type,
};
use cel::common::value::{CowVal, FromVal, Val};
use cel::{DeclarationError, Env, ExecutionError, extensions};
use regex::Regex;
use windlass_core::object::Milli;

use super::cost;
use super::values::{Quantity, Semver};

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// A device has at most this many attribute values, and `includes` looks no further.
const MAX_INCLUDES: usize = 48;

pub(super) fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    env.add_extension(extensions::bindings)?;
    env.add_extension(extensions::network)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    env.add_library(extensions::Lists::default().with_max_range_size(cost::MAX_WEIGHT as usize))?;
    let mut library = Library(&mut env);
    library.global(cost::CHARGE, &[&DYN_TYPE, &INT_TYPE], cost::charge)?;
    library.quantities()?;
    library.versions()?;
    library.lists()?;
    library.patterns()?;
    Ok(env)
}

struct Library<'a>(&'a mut Env);

impl Library<'_> {
    fn global(
        &mut self,
        name: &str,
        types: &[&Type],
        function: Function,
    ) -> Result<(), DeclarationError> {
        self.0.add_overload(name, &overload_id(name, types), owned(types), function)
    }

    /// The first type is the receiver's.
    fn member(
        &mut self,
        name: &str,
        types: &[&Type],
        function: Function,
    ) -> Result<(), DeclarationError> {
        let (id, receiver) = (overload_id(name, types), types[0].to_owned());
        self.0.add_member_overload(
            name,
            &format!("member_{id}"),
            receiver,
            owned(&types[1..]),
            function,
        )
    }

    fn comparisons(&mut self, of: &Type) -> Result<(), DeclarationError> {
        self.member("compareTo", &[of, of], |a| int(order(&a)? as i64))?;
        self.member("isGreaterThan", &[of, of], |a| boolean(order(&a)?.is_gt()))?;
        self.member("isLessThan", &[of, of], |a| boolean(order(&a)?.is_lt()))
    }

    fn quantities(&mut self) -> Result<(), DeclarationError> {
        let of = Quantity::cel_type();
        self.global("quantity", &[&STRING_TYPE], |a| quantity(parse_quantity(text(&a, 0)?)?))?;
        self.global("isQuantity", &[&STRING_TYPE], |a| {
            boolean(parse_quantity(text(&a, 0)?).is_ok())
        })?;
        self.global("sign", &[of], |a| int(milli(&a, 0)?.signum() as i64))?;
        self.member("sign", &[of], |a| int(milli(&a, 0)?.signum() as i64))?;
        self.member("isInteger", &[of], |a| boolean(integer(milli(&a, 0)?).is_ok()))?;
        self.member("asInteger", &[of], |a| int(integer(milli(&a, 0)?)?))?;
        self.member("asApproximateFloat", &[of], |a| {
            Ok(CowVal::owned(CelDouble::from(milli(&a, 0)? as f64 / 1000.0)))
        })?;
        for other in [of, &INT_TYPE] {
            self.member("add", &[of, other], |a| {
                quantity(milli(&a, 0)?.saturating_add(milli(&a, 1)?))
            })?;
            self.member("sub", &[of, other], |a| {
                quantity(milli(&a, 0)?.saturating_sub(milli(&a, 1)?))
            })?;
        }
        self.comparisons(of)
    }

    fn versions(&mut self) -> Result<(), DeclarationError> {
        let of = Semver::cel_type();
        for types in [&[&STRING_TYPE][..], &[&STRING_TYPE, &BOOL_TYPE]] {
            self.global("semver", types, |a| Ok(CowVal::owned(parse_version(&a)?)))?;
            self.global("isSemver", types, |a| boolean(parse_version(&a).is_ok()))?;
        }
        self.member("major", &[of], |a| int(argument::<Semver>(&a, 0)?.0.major as i64))?;
        self.member("minor", &[of], |a| int(argument::<Semver>(&a, 0)?.0.minor as i64))?;
        self.member("patch", &[of], |a| int(argument::<Semver>(&a, 0)?.0.patch as i64))?;
        self.comparisons(of)
    }

    fn lists(&mut self) -> Result<(), DeclarationError> {
        self.member("includes", &[&DYN_TYPE, &DYN_TYPE], includes)?;
        self.member("indexOf", &[&LIST_TYPE, &DYN_TYPE], |a| {
            position(items(&a)?.iter().position(|item| item.equals(a[1].as_ref())))
        })?;
        self.member("lastIndexOf", &[&LIST_TYPE, &DYN_TYPE], |a| {
            position(items(&a)?.iter().rposition(|item| item.equals(a[1].as_ref())))
        })?;
        self.member("isSorted", &[&LIST_TYPE], |a| {
            let mut pairs = items(&a)?.windows(2).map(|pair| compare(&*pair[0], &*pair[1]));
            boolean(pairs.try_fold(true, |sorted, order| order.map(|o| sorted && o.is_le()))?)
        })?;
        self.member("min", &[&LIST_TYPE], |a| extreme(&a, Ordering::Less))?;
        self.member("max", &[&LIST_TYPE], |a| extreme(&a, Ordering::Greater))?;
        self.member("sum", &[&LIST_TYPE], |a| {
            let Some((first, rest)) = items(&a)?.split_first() else { return int(0) };
            let sum = rest.iter().try_fold(first.clone(), |sum, item| {
                let adder = sum.as_adder().filter(|_| sum.as_sizer().is_none());
                let adder = adder.ok_or_else(|| error("sum", "the items are not numbers"))?;
                adder.add(item.as_ref()).map(CowVal::into_owned)
            });
            sum.map(CowVal::Owned)
        })
    }

    fn patterns(&mut self) -> Result<(), DeclarationError> {
        self.member("find", &[&STRING_TYPE, &STRING_TYPE], |a| {
            let found = pattern(&a)?.find(text(&a, 0)?).map_or("", |found| found.as_str());
            Ok(CowVal::owned(CelString::from(found.to_owned())))
        })?;
        self.member("findAll", &[&STRING_TYPE, &STRING_TYPE], find_all)?;
        self.member("findAll", &[&STRING_TYPE, &STRING_TYPE, &INT_TYPE], find_all)
    }
}

fn overload_id(name: &str, types: &[&Type]) -> String {
    types.iter().fold(name.to_owned(), |id, each| format!("{id}_{}", each.name()))
}

fn owned(types: &[&Type]) -> Vec<Type> {
    types.iter().map(|each| (*each).to_owned()).collect()
}

fn error(function: &str, message: impl ToString) -> ExecutionError {
    ExecutionError::function_error(function, message)
}

fn argument<'a, 'v, T: FromVal<'a, 'v>>(
    arguments: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a T, ExecutionError> {
    let value = arguments.get(index).and_then(|value| value.downcast_ref());
    value.ok_or_else(ExecutionError::missing_argument_or_target)
}

fn text<'a>(arguments: &'a [CowVal], index: usize) -> Result<&'a str, ExecutionError> {
    argument::<CelString>(arguments, index).map(CelString::inner)
}

fn items<'a, 'v>(
    arguments: &'a [CowVal<'_, 'v>],
) -> Result<&'a [Box<dyn Val + 'v>], ExecutionError> {
    argument::<CelList>(arguments, 0).map(CelList::inner)
}

/// Of a quantity or an integer.
fn milli(arguments: &[CowVal], index: usize) -> Result<Milli, ExecutionError> {
    let whole =
        argument::<CelInt>(arguments, index).map(|units| Milli::from(*units.inner()) * 1000);
    whole.or_else(|_| argument::<Quantity>(arguments, index).map(|quantity| quantity.0))
}

fn boolean<'b, 'v>(value: bool) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

fn int<'b, 'v>(value: i64) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}

fn position<'b, 'v>(index: Option<usize>) -> Outcome<'b, 'v> {
    int(index.map_or(-1, |index| index as i64))
}

fn quantity<'b, 'v>(milli: Milli) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(Quantity(milli)))
}

fn parse_quantity(text: &str) -> Result<Milli, ExecutionError> {
    let negated = text.strip_prefix('-').filter(|rest| !rest.starts_with(['+', '-']));
    let size = negated.unwrap_or(text).parse::<crate::Quantity>();
    let size = size.map_err(|cause| error("quantity", cause))?.exact_milli();
    Ok(if negated.is_some() { -size } else { size })
}

fn integer(milli: Milli) -> Result<i64, ExecutionError> {
    let whole = i64::try_from(milli / 1000).ok().filter(|_| milli % 1000 == 0);
    whole.ok_or_else(|| error("asInteger", "the quantity is not an integer"))
}

/// With a second argument of `true`, `v1.02` is read as `1.2.0`.
fn parse_version(arguments: &[CowVal]) -> Result<Semver, ExecutionError> {
    let mut version = text(arguments, 0)?.to_owned();
    if argument::<CelBool>(arguments, 1).is_ok_and(|normalise| *normalise.inner()) {
        let parts = version.strip_prefix('v').unwrap_or(&version).splitn(3, '.').chain(["0", "0"]);
        let parts = parts.take(3).map(|part| {
            let zeros = part.as_bytes().windows(2);
            &part[zeros.take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count()..]
        });
        version = parts.collect::<Vec<_>>().join(".");
    }
    version.parse().map(Semver).map_err(|cause| error("semver", cause))
}

fn order(arguments: &[CowVal]) -> Result<Ordering, ExecutionError> {
    match argument::<Semver>(arguments, 0) {
        Ok(version) => Ok(version.0.cmp_precedence(&argument::<Semver>(arguments, 1)?.0)),
        Err(_) => Ok(milli(arguments, 0)?.cmp(&milli(arguments, 1)?)),
    }
}

fn compare(a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    a.as_comparer().ok_or_else(|| error("compare", "the items have no order"))?.compare(b)
}

fn extreme<'b, 'v>(arguments: &[CowVal<'b, 'v>], wanted: Ordering) -> Outcome<'b, 'v> {
    let items = items(arguments)?;
    let mut best = items.first().ok_or_else(|| error("min or max", "the list is empty"))?;
    for item in items {
        if compare(item.as_ref(), best.as_ref())? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn includes<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let wanted = arguments[1].as_ref();
    let Ok(items) = items(&arguments) else { return boolean(arguments[0].equals(wanted)) };
    let found = items.iter().take(MAX_INCLUDES).any(|item| item.equals(wanted));
    match found || items.len() <= MAX_INCLUDES {
        true => boolean(found),
        false => Err(error("includes", format!("the list has more than {MAX_INCLUDES} values"))),
    }
}

fn pattern(arguments: &[CowVal]) -> Result<Regex, ExecutionError> {
    Regex::new(text(arguments, 1)?).map_err(|cause| error("find", cause))
}

fn find_all<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let limit =
        argument::<CelInt>(&arguments, 2).ok().and_then(|n| usize::try_from(*n.inner()).ok());
    let pattern = pattern(&arguments)?;
    let found = pattern.find_iter(text(&arguments, 0)?).take(limit.unwrap_or(usize::MAX));
    let found =
        found.map(|found| Box::new(CelString::from(found.as_str().to_owned())) as Box<dyn Val>);
    Ok(CowVal::owned(CelList::from(found.collect::<Vec<_>>())))
}
