apiVersion: v1
kind: ConfigMap
metadata:
  name: holdfast-results-shop-x7k2p
  namespace: velero
  labels:
    holdfast.dev/drill-results: shop
    velero.io/exclude-from-backup: "true"
immutable: true
data:
  results.json: '{"version":1,"results":[{"id":"b2c4d6f8g9","namespace":"shop","started":"2026-03-02T09:00:00Z","ended":"2026-03-02T09:00:40Z","outcome":"passed","mechanismOnly":true,"backup":"holdfast-drill-b2c4d6f8g9","backupTaken":"2026-03-02T09:00:01Z","recoverySeconds":2.5,"dataAgeSeconds":3,"claims":2,"snapshots":1,"bytesRead":true},{"id":"5svf76vb9k","namespace":"shop","started":"2026-03-02T03:17:00Z","ended":"2026-03-02T03:18:00Z","outcome":"failed","step":"read the backup","reason":"BackupTooOld","mechanismOnly":false,"backup":"nightly-20260227020000","backupTaken":"2026-02-27T02:00:00Z","recoverySeconds":12,"dataAgeSeconds":263820,"claims":2,"snapshots":0,"bytesRead":false}]}'
