{{- if .Values.guard.enabled -}}
{{- /* helm template knows no cluster, and some of its versions assume an old one. lookup finds nothing there. */ -}}
{{- if and (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) (lookup "v1" "Namespace" "" "kube-system") -}}
  {{- fail (printf "the guard needs Kubernetes 1.30 or later, and this is %s. Pass --set guard.enabled=false" .Capabilities.KubeVersion.Version) -}}
{{- end -}}
{{- include "holdfast.print" (include "holdfast.manifests" (list $ "guard") | fromJsonArray) -}}
{{- end -}}
