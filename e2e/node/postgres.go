package node

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/holdfast-dev/holdfast/release/image"
)

// PostgresProgram returns where this machine has one of PostgreSQL's programs. Debian keeps them off the PATH.
func PostgresProgram(name string) (string, error) {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		return "", fmt.Errorf("a node needs PostgreSQL, for an image of it. %s", installHint)
	}
	return filepath.Join(filepath.Dir(servers[len(servers)-1]), name), nil
}

func checkPostgres() error {
	_, err := PostgresProgram("postgres")
	return err
}

// postgresParts run a server. From pg_ctl on, they are what an operator needs to make and steer a replica.
var postgresParts = []string{
	"bin/postgres", "bin/initdb", "bin/psql", "bin/pg_isready", "lib/plpgsql.so", "lib/dict_snowball.so",
	"bin/pg_ctl", "bin/pg_controldata", "bin/pg_basebackup", "bin/pg_rewind", "lib/libpqwalreceiver.so",
}

var library = regexp.MustCompile(`(/\S+) \(0x`)

// postgresImage has each file at the path that it has here, as PostgreSQL finds its parts by where its programs are.
func postgresImage(ctx context.Context, shell map[string]image.File) (image.Spec, error) {
	programs, err := PostgresProgram("")
	if err != nil {
		return image.Spec{}, err
	}
	home := filepath.Dir(programs)
	var paths []string
	for _, name := range postgresParts {
		paths = append(paths, filepath.Join(home, name))
	}
	linked, err := exec.CommandContext(ctx, "ldd", paths...).Output()
	if err != nil {
		return image.Spec{}, fmt.Errorf("listing PostgreSQL's libraries: %w", err)
	}
	for _, match := range library.FindAllStringSubmatch(string(linked), -1) {
		paths = append(paths, match[1])
	}
	err = filepath.WalkDir(filepath.Join("/usr/share/postgresql", filepath.Base(home)), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	})
	files := maps.Clone(shell)
	for _, path := range paths {
		files[strings.TrimPrefix(path, string(os.PathSeparator))] = image.File{Program: path}
	}
	files["etc/passwd"] = image.File{Text: fmt.Appendf(nil, "postgres:x:%d:%[1]d::/tmp:/bin/sh\n", PostgresUser)}
	// As in the official image, the signal asks for a fast shutdown. GMT is the one time zone that needs no file.
	config := v1.Config{User: fmt.Sprintf("%d:%[1]d", PostgresUser), StopSignal: "SIGINT", Env: []string{"PATH=/bin:" + programs, "TZ=GMT", "PGHOST=/tmp"}}
	return image.Spec{Files: files, Config: config}, err
}
