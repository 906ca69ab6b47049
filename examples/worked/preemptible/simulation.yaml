apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata: {name: A web service on preemptible nodes}
spec:
  description: Machines are reclaimed at random and end after a day. For two hours there are none to be had.
  duration: 2d
  nodeGroups:
    - {name: "*", startup: 90s}
    - name: "preemptible-*"
      reclaims: [{every: {mean: 16h}}]
      stock: [{machines: 6}, {at: 10h, machines: 0}, {at: 12h, machines: 6}]
