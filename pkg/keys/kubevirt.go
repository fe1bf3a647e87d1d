package keys

// LeftOut is on an item between Holdfast's two restore actions: the first warns of it, and the second leaves it out. No live object has it.
const LeftOut = Prefix + "left-out"
