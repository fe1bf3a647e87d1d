package destroy

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/internal/typecheck"
)

const (
	module     = "github.com/holdfast-dev/holdfast"
	moduleRoot = "../.."
)

// kindsWithoutData may be deleted anywhere.
var kindsWithoutData = []string{"ConfigMap", "Lease", "Restore", "DownloadRequest", "ServerStatusRequest"}

func TestNothingElseDestroys(t *testing.T) {
	for _, found := range findDestructiveCode(t, "./...") {
		t.Errorf("%s:%d %s. Do that through internal/destroy, behind a pure decision", found.file, found.line, found.what)
	}
}

func TestTheGuardFindsEachWayToDestroy(t *testing.T) {
	source, err := os.ReadFile("testdata/offender/offender.go")
	require.NoError(t, err)
	var want, got []string
	for i, line := range strings.Split(string(source), "\n") {
		if _, what, marked := strings.Cut(line, "// found: "); marked {
			want = append(want, fmt.Sprint(i+1, " ", what))
		}
	}
	for _, found := range findDestructiveCode(t, "./internal/destroy/testdata/offender") {
		got = append(got, fmt.Sprint(found.line, " ", found.what))
	}
	require.NotEmpty(t, want)
	require.Equal(t, want, got)
}

type finding struct {
	file, what string
	line       int
}

// findDestructiveCode type-checks the non-test code of the packages that match a pattern, other than this one.
func findDestructiveCode(t *testing.T, pattern string) []finding {
	packages, err := typecheck.Load(moduleRoot, pattern)
	require.NoError(t, err)
	var findings []finding
	for _, checked := range packages {
		// The view of groups only translates the calls that this package makes through it.
		if checked.Path() == module+"/internal/destroy" || checked.Path() == module+"/internal/groups" {
			continue
		}
		code := checkedCode{checked.Info}
		for _, file := range checked.Files {
			for node := range ast.Preorder(file.Syntax) {
				if what := code.destroys(node); what != "" {
					findings = append(findings, finding{strings.TrimPrefix(file.Path, module+"/"), what, checked.Positions.Position(node.Pos()).Line})
				}
			}
		}
	}
	return findings
}

type checkedCode struct{ *types.Info }

// guardedField matches a guarded field's name, alone or in a JSON patch.
var guardedField = regexp.MustCompile(`(^|"|(metadata|spec)/)(finalizers|deletionPolicy|persistentVolumeReclaimPolicy)($|"|/)`)

// destroys says how a piece of code can destroy data or remove a guard, or returns "".
func (c checkedCode) destroys(node ast.Node) string {
	switch node := node.(type) {
	case *ast.CallExpr:
		return c.callDestroys(node)
	case *ast.KeyValueExpr:
		return c.settingDestroys(node.Key, node.Value)
	case *ast.AssignStmt:
		for i, target := range node.Lhs {
			if what := c.settingDestroys(target, node.Rhs[min(i, len(node.Rhs)-1)]); what != "" {
				return what
			}
		}
	}
	return ""
}

func (c checkedCode) callDestroys(call *ast.CallExpr) string {
	if builtin, isName := call.Fun.(*ast.Ident); isName && builtin.Name == "delete" && strings.Contains(types.ExprString(call.Args[1]), "HoldPrefix") {
		return "removes a hold"
	}
	switch c.kubernetesName(call.Fun) {
	case "Delete":
		if len(call.Args) > 1 && c.isContext(call.Args[0]) && !c.hasNoData(call.Args[1]) {
			return "deletes an object"
		}
	case "DeleteAllOf", "DeleteCollection":
		return "deletes an object"
	case "SetFinalizers", "RemoveFinalizer", "Finalize":
		return "changes finalizers"
	case "RawPatch", "SetNestedField", "SetNestedStringSlice", "SetNestedSlice", "RemoveNestedField":
		for node := range ast.Preorder(call) {
			if expression, is := node.(ast.Expr); is && guardedField.MatchString(c.text(expression)) {
				return "edits a guarded field by its name"
			}
		}
	}
	return ""
}

func (c checkedCode) settingDestroys(field, value ast.Expr) string {
	switch c.kubernetesName(field) {
	case "DeletionPolicy", "PersistentVolumeReclaimPolicy":
		if c.text(value) != "Retain" {
			return "sets a policy that may not be Retain"
		}
	case "Finalizers":
		return "changes finalizers"
	}
	return ""
}

// kubernetesName returns the name of a field or function, if one of Kubernetes' own packages declares it.
func (c checkedCode) kubernetesName(expression ast.Expr) string {
	if selector, is := expression.(*ast.SelectorExpr); is {
		expression = selector.Sel
	}
	name, _ := expression.(*ast.Ident)
	object := c.Uses[name]
	if object == nil || object.Pkg() == nil {
		return ""
	}
	if path := object.Pkg().Path(); !strings.Contains(path, "k8s.io/") && !strings.Contains(path, "kubernetes-csi/") {
		return ""
	}
	return object.Name()
}

func (c checkedCode) isContext(expression ast.Expr) bool {
	return c.TypeOf(expression).String() == "context.Context"
}

func (c checkedCode) hasNoData(object ast.Expr) bool {
	return slices.ContainsFunc(kindsWithoutData, func(kind string) bool { return strings.HasSuffix(c.TypeOf(object).String(), "/v1."+kind) })
}

// text returns the value of a constant string, or "".
func (c checkedCode) text(expression ast.Expr) string {
	value := c.Types[expression].Value
	if value == nil || value.Kind() != constant.String {
		return ""
	}
	return constant.StringVal(value)
}
