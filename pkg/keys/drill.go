package keys

// DrillResults labels a ConfigMap in Velero's namespace that has the results of drills. Its value is the drilled namespace.
const DrillResults = Prefix + "drill-results"
