//! The devices and claims of one case, while filters are still changing them.

use windlass_testbed::devices::{RESOURCE_API, cel, device_claim, merged};

use crate::oracle::case::{Case, Dice};
use crate::support::*;

pub const DEVICES_PER_NODE: usize = 4;

pub struct Draft {
    pub case: Case,
    /// No other case uses it. Also the name of the class that selects its devices.
    pub driver: String,
    pub devices: Vec<Device>,
    pub claims: Vec<Claim>,
    /// Each node has a counter set with these counters, named after the node.
    pub counters: Option<Value>,
    /// All devices are in the first node's pool, and each says which nodes reach it.
    pub is_one_pool: bool,
    /// kube-scheduler 1.34 checks a request's nth share against the slice's nth device, and may take
    /// all from one device. So each request is for one, and each slice starts with a roomy decoy.
    pub has_shares: bool,
}

pub struct Device {
    pub node: String,
    pub spec: Value,
    /// For each other claim that has it, what the allocation says beyond naming the device.
    pub uses: Vec<Value>,
    /// Only an earlier generation of its pool lists it.
    pub is_retired: bool,
}

#[derive(Default)]
pub struct Claim {
    /// Each is a list of alternatives.
    pub requests: Vec<Vec<Value>>,
    pub constraints: Vec<Value>,
}

impl Draft {
    /// The pod asks for two devices, and every node has enough.
    pub fn new(case: Case) -> Self {
        let device = |node: &String, index| Device {
            spec: json!({"name": format!("{node}-d{index}")}),
            node: node.clone(),
            uses: Vec::new(),
            is_retired: false,
        };
        let nodes = case.node_names();
        let devices = (nodes.iter())
            .flat_map(|node| (0..DEVICES_PER_NODE).map(move |index| device(node, index)));
        Self {
            driver: format!("{}.example.com", case.name),
            devices: devices.collect(),
            claims: vec![Claim { requests: vec![vec![json!({"count": 2})]], ..Claim::default() }],
            counters: None,
            is_one_pool: false,
            has_shares: false,
            case,
        }
    }

    /// Merges what `change` returns into each device.
    pub fn each_device(&mut self, mut change: impl FnMut(&mut Dice) -> Value) {
        for device in &mut self.devices {
            device.spec = merged(device.spec.take(), change(&mut self.case.dice));
        }
    }

    /// The same for each alternative of each request.
    pub fn each_request(&mut self, mut change: impl FnMut(&mut Dice) -> Value) {
        for request in self.claims.iter_mut().flat_map(|claim| &mut claim.requests).flatten() {
            *request = merged(request.take(), change(&mut self.case.dice));
        }
    }

    /// Gives each request one of these selectors, in which `$A` and `$C` stand for the device's
    /// attributes and capacities.
    pub fn select(&mut self, expressions: &[&str]) {
        let [attributes, capacity] =
            ["attributes", "capacity"].map(|map| format!("device.{map}['{}']", self.driver));
        self.each_request(|dice| {
            let text = dice.pick(expressions).replace("$A", &attributes).replace("$C", &capacity);
            json!({"selectors": [{"cel": {"expression": text}}]})
        });
    }

    pub fn constrain(&mut self, kind: &str, attribute: &str, requests: &[&str]) {
        let constraint =
            json!({kind: format!("{}/{attribute}", self.driver), "requests": requests});
        self.claims[0].constraints.push(constraint);
    }

    /// Adds a claim that is allocated already, and returns its name.
    pub fn allocated(&mut self, result: Value, nodes: Option<Value>, consumers: usize) -> String {
        let name = self.case.fresh_name();
        let request = json!({"deviceClassName": self.driver, "adminAccess": result["adminAccess"]});
        let consumer = |index| json!({"resource": "pods", "name": format!("p{index}"), "uid": format!("uid-{index}")});
        let results = [merged(result, json!({"request": "r"}))];
        let status = json!({
            "allocation": {"devices": {"results": results}, "nodeSelector": nodes, "allocationTimestamp": "2026-01-01T00:00:00Z"},
            "reservedFor": (0..consumers).map(consumer).collect::<Value>(),
        });
        let claim = device_claim(&name, json!({"requests": [{"name": "r", "exactly": request}]}));
        self.case.add(claim.with(json!({"status": status})));
        name
    }

    pub fn finish(mut self) -> Case {
        self.case.label_namespace("resource.kubernetes.io/admin-access", "true");
        if self.has_shares {
            self.each_request(|_| json!({"count": 1}));
        }
        let driver = &self.driver;
        let selector = cel(&format!(
            "device.driver == '{driver}' && !has(device.attributes['{driver}'].decoy)"
        ));
        let class = json!({"selectors": [selector], "extendedResourceName": self.resource()});
        self.case.add(cluster_object(RESOURCE_API, "DeviceClass", &self.driver).spec(class));
        let nodes = self.case.node_names();
        for pool in nodes.chunks(if self.is_one_pool { nodes.len() } else { 1 }) {
            self.publish(pool);
        }
        for claim in std::mem::take(&mut self.claims) {
            let name = self.case.fresh_name();
            let requests = claim.requests.into_iter().enumerate();
            let requests: Value = requests.map(|(index, it)| self.request(index, it)).collect();
            let wanted = json!({"requests": requests, "constraints": claim.constraints});
            self.case.add(device_claim(&name, wanted));
            self.case.subject(|_, pod| pod.claims(&name));
        }
        self.case
    }

    /// The extended resource that the class serves.
    pub fn resource(&self) -> String {
        format!("{}/gpu", self.driver)
    }

    fn request(&self, index: usize, alternatives: Vec<Value>) -> Value {
        let name = format!("r{index}");
        let complete = |request| merged(request, json!({"deviceClassName": self.driver}));
        let alternatives: Vec<_> = alternatives.into_iter().map(complete).collect();
        if let [only] = &alternatives[..] {
            return json!({"name": name, "exactly": only});
        }
        let named = |(rank, request)| merged(request, json!({"name": format!("a{rank}")}));
        json!({
            "name": name,
            "firstAvailable": alternatives.into_iter().enumerate().map(named).collect::<Value>(),
        })
    }

    /// Adds the pool of these nodes' devices, and the other claims that have some of them.
    fn publish(&mut self, nodes: &[String]) {
        let pool = &nodes[0];
        let devices: Vec<_> = self.devices.extract_if(.., |it| nodes.contains(&it.node)).collect();
        let counter_sets = self.counters.as_ref().map(|counters| {
            nodes.iter().map(|node| json!({"name": node, "counters": counters})).collect::<Value>()
        });
        let reach = match self.is_one_pool {
            true => json!({"perDeviceNodeSelection": true}),
            false => json!({"nodeName": pool}),
        };
        let decoy = self.has_shares.then(|| {
            json!({
                "name": "decoy",
                "nodeName": self.is_one_pool.then_some(pool),
                "attributes": {"decoy": {"bool": true}},
                "capacity": {"lanes": {"value": "8"}},
            })
        });
        let has_stale_slice = devices.iter().any(|device| device.is_retired);
        // Either slice may be the first by name.
        let letters = self.case.dice.pick(&[["a", "b"], ["b", "a"]]);
        for (generation, letter) in [2, 1].into_iter().zip(letters) {
            if generation == 1 && !has_stale_slice {
                continue;
            }
            let listed = devices.iter().filter(|device| generation == 1 || !device.is_retired);
            let slice = cluster_object(RESOURCE_API, "ResourceSlice", &format!("{pool}-{letter}"));
            self.case.add(slice.spec(reach.clone()).spec(json!({
                "driver": self.driver,
                "pool": {"name": pool, "generation": generation, "resourceSliceCount": 1},
                "sharedCounters": counter_sets,
                "devices": decoy.iter().chain(listed.map(|it| &it.spec)).cloned().collect::<Value>(),
            })));
        }
        for Device { spec, uses, .. } in devices {
            let named = json!({"driver": self.driver, "pool": pool, "device": spec["name"]});
            for details in uses {
                self.allocated(merged(named.clone(), details), None, 1);
            }
        }
    }
}
