package keys

// MaxAge annotates a Namespace with how old its newest whole backup may be, such as 26h, or off. Users write it.
const MaxAge = Prefix + "max-age"
