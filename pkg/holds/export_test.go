package holds

// What the model, which imports this package's callers, needs of its private names.
const (
	ArrivalGrace     = arrivalGrace
	BeingCreatedKey  = beingCreatedKey
	BeingDeletedKey  = beingDeletedKey
	ContentFinalizer = contentFinalizer
)

const GroupHandleKey = groupHandleKey

var ViewGroups = &viewGroups
