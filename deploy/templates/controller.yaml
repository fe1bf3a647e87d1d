{{- $values := .Values.controller -}}
{{- if $values.enabled -}}
{{- $rights := list -}}
{{- range include "holdfast.manifests" (list $ "rbac") | fromJsonArray -}}
  {{- if or $values.readBackups (ne .metadata.name "holdfast-backups") }}{{ $rights = append $rights . }}{{ end -}}
{{- end -}}

{{- $flags := list -}}
{{- with $values.trash }}{{ $flags = append $flags (printf "--trash=%s" .) }}{{ end -}}
{{- with $values.maxAge }}{{ $flags = append $flags (printf "--max-age=%s" .) }}{{ end -}}
{{- with $values.retention.deleteAfter }}{{ $flags = append $flags (printf "--delete-after=%s" .) }}{{ end -}}
{{- if not $values.retention.enabled }}{{ $flags = append $flags "--retention=false" }}{{ end -}}
{{- if $values.noDelete }}{{ $flags = append $flags "--no-delete" }}{{ end -}}

{{- /* The controller reads its rights when it starts, so a change to them must restart it. */ -}}
{{- $rules := list -}}
{{- range $rights }}{{ $rules = append $rules .rules }}{{ end -}}
{{- $restart := dict "checksum/rights" (toJson $rules | sha256sum) -}}

{{- $objects := include "holdfast.manifests" (list $ "controller") | fromJsonArray -}}
{{- range $objects -}}
  {{- if eq .kind "Deployment" -}}
    {{- $_ := set .spec "replicas" $values.replicas -}}
    {{- $_ := set .spec.template.metadata "annotations" (merge $restart (.spec.template.metadata.annotations | default dict)) -}}
    {{- include "holdfast.pod" (list $ .spec.template $values $flags) -}}
  {{- end -}}
{{- end -}}
{{- include "holdfast.print" (concat $rights $objects) -}}
{{- end -}}
