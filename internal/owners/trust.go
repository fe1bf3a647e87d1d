package owners

// isTenantsOwn is the trust boundary of relinking: may a reference that a tenant wrote be put back, with Velero's rights?
//
// Only if it was true. Kind, name and UID must all be those of one object in the backup: the API server checks a
// reference by its kind and name, so one that borrows another object's UID was never checked against that object.
// And that object must have been in the child's own namespace. A cluster-scoped owner is not the tenant's, and needs
// the administrator's word. A cluster-scoped child has no namespaced owner, as the garbage collector could not find one.
func isTenantsOwn(child *Item, ref Reference, owner *Item) bool {
	if ref.identity() != (identity{owner.groupKind(), owner.OldUID}) || ref.Name != owner.Name {
		return false
	}
	return owner.OldNamespace == child.OldNamespace || owner.OldNamespace == "" && ref.AskedFor
}

// whyNotTenantsOwn does not name an object of another namespace.
func whyNotTenantsOwn(child *Item, ref Reference, owner *Item) string {
	if ref.Name == owner.Name && owner.OldNamespace == "" && child.OldNamespace != "" {
		return owner.String() + " is cluster-scoped, and " + AlsoKey + " does not list " + owner.groupKind().String()
	}
	return "its reference to " + ref.Kind + " " + ref.Name + " has the UID of an object with another name or namespace"
}
