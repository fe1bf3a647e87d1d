package keys

// RecoveredClaims is on the last Restore of a recovery. It lists the claims that the recovery has made before,
// with their UIDs and their owners, so that they can be relinked with the objects that this Restore brings.
const RecoveredClaims = Prefix + "recovered-claims"
