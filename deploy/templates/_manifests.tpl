{{/*
holdfast.manifests takes (list $ FOLDER). It returns, as a JSON array, the objects in the files that FOLDER/kustomization.yaml
lists, moved to the release's namespace and labelled. A folder that it lists is left to a call of its own.
*/}}
{{- define "holdfast.manifests" -}}
{{- $root := index . 0 -}}
{{- $folder := index . 1 -}}
{{- $objects := list -}}
{{- range $file := ($root.Files.Get (printf "%s/kustomization.yaml" $folder) | fromYaml).resources -}}
  {{- if hasSuffix ".yaml" $file -}}
    {{- range $text := regexSplit `(?m)^---\s*$` ($root.Files.Get (printf "%s/%s" $folder $file)) -1 -}}
      {{- $object := fromYaml $text -}}
      {{- if not $object.kind -}}
        {{- fail (printf "%s/%s is missing, or has a document that is no object: %v" $folder $file $object) -}}
      {{- end -}}
      {{- include "holdfast.adopt" (list $root $object) -}}
      {{- $objects = append $objects $object -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $objects -}}
{{- end -}}

{{/* holdfast.adopt takes (list $ OBJECT), and gives OBJECT the release's namespace and labels. */}}
{{- define "holdfast.adopt" -}}
{{- $root := index . 0 -}}
{{- $object := index . 1 -}}
{{- if not (has $object.kind (list "ClusterRole" "ClusterRoleBinding" "ValidatingAdmissionPolicy" "ValidatingAdmissionPolicyBinding")) -}}
  {{- $_ := set $object.metadata "namespace" $root.Release.Namespace -}}
{{- end -}}
{{- range $subject := $object.subjects -}}
  {{- $_ := set $subject "namespace" $root.Release.Namespace -}}
{{- end -}}
{{- $own := dict
  "app.kubernetes.io/name" "holdfast"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "holdfast-%s" $root.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" | trimSuffix "." | trimSuffix "_") -}}
{{- $_ := set $object.metadata "labels" (merge $own ($object.metadata.labels | default dict) ($root.Values.commonLabels | default dict)) -}}
{{- end -}}

{{/* holdfast.print writes a list of objects as YAML documents. */}}
{{- define "holdfast.print" -}}
{{- range . }}
---
{{ toYaml . }}
{{- end }}
{{- end -}}
