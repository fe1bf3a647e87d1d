{{- $values := .Values.drill -}}
{{- if $values.enabled -}}
{{- $flags := list -}}
{{- with $values.maxAge }}{{ $flags = append $flags (printf "--max-age=%s" .) }}{{ end -}}
{{- with $values.selector }}{{ $flags = append $flags (printf "--selector=%s" .) }}{{ end -}}

{{- $objects := include "holdfast.manifests" (list $ "drill") | fromJsonArray -}}
{{- range $object := $objects -}}
  {{- if eq .kind "CronJob" -}}
    {{- $_ := set .spec "schedule" $values.schedule -}}
    {{- $_ := set .spec "suspend" $values.suspend -}}
    {{- with $values.timeZone }}{{ $_ := set $object.spec "timeZone" . }}{{ end -}}
    {{- include "holdfast.pod" (list $ .spec.jobTemplate.spec.template $values $flags) -}}
  {{- end -}}
{{- end -}}
{{- include "holdfast.print" $objects -}}
{{- end -}}
