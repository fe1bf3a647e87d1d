{{- $values := .Values.monitoring -}}
{{- if $values.enabled -}}
{{- $wanted := dict "PodMonitor" $values.podMonitor.enabled "PrometheusRule" $values.alerts.enabled -}}
{{- $objects := list -}}
{{- range include "holdfast.manifests" (list $ "monitoring") | fromJsonArray -}}
  {{- if dig .kind true $wanted -}}
    {{- $_ := merge .metadata.labels ($values.labels | default dict) -}}
    {{- $objects = append $objects . -}}
  {{- end -}}
  {{- if and (eq .kind "PrometheusRule") $values.alerts.docsURL -}}
    {{- range .spec.groups }}{{ range .rules }}{{ if dig "annotations" "runbook_url" "" . -}}
      {{- $_ := set .annotations "runbook_url" (printf "%s/%s" (trimSuffix "/" $values.alerts.docsURL) .annotations.runbook_url) -}}
    {{- end }}{{ end }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- $json := .Files.Get "monitoring/dashboard.json" -}}
{{- if and $values.dashboard.enabled $json -}}
  {{- $metadata := dict "name" "holdfast-dashboard" "labels" $values.dashboard.labels -}}
  {{- with $values.dashboard.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end -}}
  {{- $dashboard := dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" (dict "dashboard.json" $json) -}}
  {{- include "holdfast.adopt" (list $ $dashboard) -}}
  {{- $objects = append $objects $dashboard -}}
{{- end -}}
{{- include "holdfast.print" $objects -}}
{{- end -}}
