use windlass_core::object::{Capacity, MAX_EXPRESSION_COST, Scalar};

use super::*;

fn evaluate(source: &str) -> Result<Attribute, String> {
    let one = Attribute::One;
    let device = Description {
        driver: "gpu.example.com".into(),
        shareable: true,
        attributes: [
            ("model".into(), one(Scalar::String("H100 SXM".into()))),
            ("driverVersion".into(), one(Scalar::Version("570.86.15+b2".into()))),
            ("other.io/numa".into(), Attribute::List([Scalar::Int(0), Scalar::Int(2)].into())),
        ]
        .into(),
        capacities: [Capacity { name: "memory".into(), total: (80 << 30) * 1000, policy: None }]
            .into(),
    };
    let source = source.replace("ATTRIBUTES", "device.attributes['gpu.example.com']");
    let source = source.replace("MEMORY", "device.capacity['gpu.example.com'].memory");
    compile(&source)?
        .program
        .evaluate(&device.into(), &mut { MAX_EXPRESSION_COST })
        .map_err(|error| error.to_string())
}

#[track_caller]
fn all_hold(sources: &[&str]) {
    for source in sources {
        assert_eq!(evaluate(source), Ok(Attribute::One(Scalar::Bool(true))), "{source}");
    }
}

#[track_caller]
fn fails(source: &str, words: &str) {
    let error = evaluate(source).unwrap_err();
    assert!(error.contains(words) && error.len() < 400, "{error}");
}

#[test]
fn names_without_a_domain_belong_to_the_driver() {
    all_hold(&[
        "device.driver == 'gpu.example.com' && device.allowMultipleAllocations",
        "ATTRIBUTES.model.lowerAscii().matches('^h100')",
        "cel.bind(gpu, ATTRIBUTES, gpu.model.startsWith('H') && has(gpu.model))",
        "cel.bind(all, device.attributes, size(all['unknown.io']) == 0)",
        "device.attributes.exists(domain, domain == 'other.io') && size(device.attributes) == 2",
        "device.attributes.all(domain, fields, size(fields) > 0)",
        "device.attributes['other.io'].numa.map(n, n + 1).filter(n, n > 1) == [3]",
        "device.attributes['other.io'].numa.transformMap(i, n, n) == {0: 0, 1: 2}",
    ]);
}

#[test]
fn an_unknown_domain_is_empty_and_an_unknown_name_is_an_error() {
    all_hold(&[
        "!('unknown.io' in device.attributes) && 'other.io' in device.attributes",
        "!has(device.attributes['unknown.io'].model) && !('x' in device.capacity['unknown.io'])",
        "ATTRIBUTES.?index.orValue(-1) == -1",
        "ATTRIBUTES.index == 0 || true",
    ]);
    fails("ATTRIBUTES.index == 0", "No such key: index");
    fails("url('https://example.com').getHost() == ''", "'url'");
    fails("device.driver ==", "(at 1:");
    fails("MEMORY", "kubernetes.Quantity");
}

#[test]
fn quantities_compare_by_value() {
    all_hold(&[
        "MEMORY.compareTo(quantity('80Gi')) == 0 && MEMORY == quantity('81920Mi')",
        "MEMORY.isGreaterThan(quantity('80G')) && MEMORY.isLessThan(quantity('1Ti'))",
        "MEMORY.sub(quantity('79Gi')).add(1).asInteger() == 1073741825",
        "quantity('-500m').asApproximateFloat() == -0.5 && sign(quantity('-1')) == -1",
        "!quantity('1.5').isInteger() && !isQuantity('1GB') && !isQuantity('--1')",
    ]);
    fails("quantity('lots') == MEMORY", "not a quantity");
}

#[test]
fn versions_compare_by_precedence() {
    all_hold(&[
        "ATTRIBUTES.driverVersion == semver('570.86.15')",
        "ATTRIBUTES.driverVersion.isGreaterThan(semver('570.9.0'))",
        "semver('1.0.0-rc.1').compareTo(semver('1.0.0')) == -1",
        "ATTRIBUTES.driverVersion.major() == 570 && ATTRIBUTES.driverVersion.patch() == 15",
        "!isSemver('v1.02') && semver('v1.02', true) == semver('1.2.0')",
    ]);
}

#[test]
fn includes_works_on_lists_and_scalars() {
    all_hold(&[
        "device.attributes['other.io'].numa.includes(2)",
        "!device.attributes['other.io'].numa.includes('2')",
        "ATTRIBUTES.model.includes('H100 SXM') && !ATTRIBUTES.model.includes('H100')",
    ]);
    fails("lists.range(49).includes(48)", "more than 48");
}

#[test]
fn the_list_and_pattern_libraries_are_there() {
    all_hold(&[
        "[1, 2, 2].isSorted() && [1, 2, 2].sum() == 5 && [2, 1].min() == 1 && [1, 2].max() == 2",
        "[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && 'ab'.indexOf('b') == 1",
        "ATTRIBUTES.model.find('[0-9]+') == '100' && 'a1b2'.findAll('[0-9]', 1) == ['1']",
        "sets.contains([1, 2], [2]) && cidr('10.0.0.0/8').containsIP('10.1.1.1')",
    ]);
}

#[test]
fn a_derived_attribute_may_be_a_list() {
    let halves = evaluate("device.attributes['other.io'].numa.map(n, n / 2)");
    assert_eq!(halves, Ok(Attribute::List([Scalar::Int(0), Scalar::Int(1)].into())));
}

#[test]
fn costly_expressions_are_stopped() {
    all_hold(&["lists.range(48).all(a, lists.range(48).exists(b, a == b))"]);
    let range = "lists.range(1000)";
    fails(&format!("{range}.all(a, {range}.all(b, {range}.all(c, true))) || true"), "cost limit");
    fails(&format!("cel.bind(r, {range}, r.all(a, r.all(b, r.all(c, true))))"), "cost limit");
    let doubling = (0..12).fold("s != ''".into(), |body: String, _| {
        format!("cel.bind(s, s + s + s + s + s + s + s + s, {body})")
    });
    fails(&format!("cel.bind(s, 'x', {doubling})"), "cost limit");
}

#[test]
fn long_and_deep_expressions_are_refused() {
    all_hold(&[&format!("{}true", "false || ".repeat(1000))]);
    for terms in [SHALLOW - 1, 30] {
        all_hold(&[&format!("{}1 > 0", "1 + ".repeat(terms))]);
    }
    fails(&"1".repeat(MAX_SOURCE_BYTES + 1), "longer than");
    let deep = [
        format!("{}1{}", "(".repeat(5000), ")".repeat(5000)),
        format!("{}1{}", "[".repeat(5000), "]".repeat(5000)),
        format!("{}1", "1+".repeat(5000)),
        format!("device{}", ".a".repeat(5000)),
        format!("device{}", "[0]".repeat(3000)),
        format!("{}1", "a?1:".repeat(2500)),
    ];
    for source in deep {
        assert!(compile(&source).is_err(), "{}", &source[..20]);
    }
}
