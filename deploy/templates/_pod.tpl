{{/*
holdfast.pod takes (list $ TEMPLATE VALUES FLAGS). It edits a pod TEMPLATE by the VALUES of the controller or the drill.
Each of FLAGS and of extraArgs, if it is written --name=value, replaces the manifest's flag of that name.
*/}}
{{- define "holdfast.pod" -}}
{{- $root := index . 0 -}}
{{- $template := index . 1 -}}
{{- $values := index . 2 -}}
{{- $flags := concat (index . 3) ($values.extraArgs | default list) -}}
{{- $pod := $template.spec -}}
{{- $container := first $pod.containers -}}

{{- $_ := set $container "image" (required "image is required, as none is published. Push one with `make image IMAGE=...`, and pass --set image=..." $root.Values.image) -}}
{{- with $root.Values.imagePullPolicy }}{{ $_ := set $container "imagePullPolicy" . }}{{ end -}}
{{- with $root.Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end -}}

{{- $given := list -}}
{{- range $flags }}{{ $given = append $given (splitList "=" . | first) }}{{ end -}}
{{- $args := list -}}
{{- range $container.args -}}
  {{- if not (has (splitList "=" . | first) $given) }}{{ $args = append $args . }}{{ end -}}
{{- end -}}
{{- $_ := set $container "args" (concat $args $flags) -}}

{{- with $values.resources }}{{ $_ := set $container "resources" (mergeOverwrite $container.resources .) }}{{ end -}}
{{- with $values.env }}{{ $_ := set $container "env" (concat ($container.env | default list) .) }}{{ end -}}
{{- with $values.volumeMounts }}{{ $_ := set $container "volumeMounts" (concat ($container.volumeMounts | default list) .) }}{{ end -}}
{{- with $values.volumes }}{{ $_ := set $pod "volumes" (concat ($pod.volumes | default list) .) }}{{ end -}}
{{- with $values.nodeSelector }}{{ $_ := set $pod "nodeSelector" (mergeOverwrite $pod.nodeSelector .) }}{{ end -}}
{{- range $field := list "tolerations" "affinity" "priorityClassName" -}}
  {{- with get $values $field }}{{ $_ := set $pod $field . }}{{ end -}}
{{- end -}}

{{- /* The manifest's labels win, since the Deployment selects its pods by them. */ -}}
{{- $_ := set $template.metadata "labels" (merge $template.metadata.labels ($values.podLabels | default dict) ($root.Values.commonLabels | default dict)) -}}
{{- with $values.podAnnotations }}{{ $_ := set $template.metadata "annotations" (merge ($template.metadata.annotations | default dict) .) }}{{ end -}}
{{- end -}}
