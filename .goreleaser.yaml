# What a release has besides the image. Run it with `make dist`, which sets the variables, and publishes nothing.
version: 2
project_name: holdfast
dist: dist/goreleaser

snapshot:
  version_template: "{{ .Env.SEMANTIC_VERSION }}"
changelog:
  disable: true
release:
  disable: true

before:
  hooks:
    - helm package deploy --version {{ .Env.SEMANTIC_VERSION }} --app-version {{ .Env.VERSION }} --destination {{ .Env.WORK }}/chart

builds:
  - id: cli
    main: ./cmd/holdfast
    binary: holdfast-{{ .Os }}-{{ .Arch }}
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    no_unique_dist_dir: true
    env: &env [CGO_ENABLED=0, GOWORK=off]
    ldflags: &ldflags
      - -s -w
      - -X github.com/holdfast-dev/holdfast/internal/version.release={{ .Env.VERSION }}
      - -X github.com/holdfast-dev/holdfast/internal/version.commit={{ .Env.COMMIT }}
  # The image has this program too, so it needs an SBOM as well.
  - id: plugin
    main: ./cmd/velero-plugin-holdfast
    binary: velero-plugin-holdfast-{{ .Os }}-{{ .Arch }}
    targets: [linux_amd64, linux_arm64]
    no_unique_dist_dir: true
    env: *env
    ldflags: *ldflags

archives:
  - id: krew
    ids: [cli]
    formats: [tar.gz]
    name_template: holdfast-{{ .Os }}-{{ .Arch }}
    files: [LICENSE]

sboms:
  - artifacts: binary
    documents: ["{{ .ArtifactName }}.spdx.json"]
    args: [$artifact, --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  # GoReleaser's own list lacks the bare programs, so the files are named here, and no id is taken from it.
  ids: [none]
  extra_files:
    - glob: "{{ .Env.WORK }}/chart/*.tgz"
    - glob: "{{ .Env.WORK }}/built/*holdfast-*"

krews:
  - name: holdfast
    ids: [krew]
    url_template: "{{ .Env.DOWNLOAD_URL }}/{{ .ArtifactName }}"
    skip_upload: true
    short_description: Bring a deleted namespace back with its data
    description: |
      Says what a namespace's deletion would lose, keeps volumes for a while after
      their PVCs are deleted, drills a recovery, and carries one out. It works with
      Velero and Holdfast's plugin for it.
    caveats: |
      For completion, and for the commands that Holdfast prints, link two more names:
        cd "${KREW_ROOT:-$HOME/.krew}/bin"
        ln -s kubectl-holdfast kubectl_complete-holdfast
        ln -s kubectl-holdfast holdfast
