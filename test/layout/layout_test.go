// Package layout holds the library's source to the shape that docs/architecture.md gives it.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/locktest"
)

const module = "github.com/redlatch/redlatch/"

// layers are the library's packages, from the top. Each may import only those after it.
var layers = []string{
	".", "internal/client", "internal/once", "internal/partition", "internal/multi", "internal/deadlock", "internal/watch", "internal/ticket", "internal/hold", "internal/fault",
	"internal/engine", "internal/core", "internal/history", "internal/store/quorum", "internal/store/redis", "internal/store",
	"internal/pubsub", "internal/route", "internal/primary", "internal/batch", "internal/guard",
	"internal/driver/goredis", "internal/seam", "internal/driver", "internal/sched", "internal/alarm", "internal/spare", "internal/errs",
}

// A source is a package without its tests. Only its own names are resolved.
type source struct {
	positions *token.FileSet
	files     []*ast.File
	info      types.Info
}

func read(t *testing.T, dir string) *source {
	s := &source{positions: token.NewFileSet()}
	s.info = types.Info{Uses: make(map[*ast.Ident]types.Object), Types: make(map[ast.Expr]types.TypeAndValue)}
	paths, err := filepath.Glob(filepath.Join("../..", dir, "*.go"))
	locktest.Must(t, err)
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(s.positions, path, nil, parser.ParseComments)
			locktest.Must(t, err)
			s.files = append(s.files, file)
		}
	}
	if len(s.files) == 0 {
		t.Fatalf("%s has no source", dir)
	}
	// It reports every name from another package as an error.
	_, _ = (&types.Config{Error: func(error) {}}).Check(dir, s.positions, s.files, &s.info)
	return s
}

func (s *source) imports() (paths []string) {
	for _, file := range s.files {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			paths = append(paths, path)
		}
	}
	return paths
}

func (s *source) fileOf(at token.Pos) string { return filepath.Base(s.positions.File(at).Name()) }

func TestImportsPointDown(t *testing.T) {
	for i, dir := range layers {
		for _, path := range read(t, dir).imports() {
			own, isOwn := strings.CutPrefix(path, module)
			standard := !strings.Contains(path, ".")
			goRedis := path == "github.com/redis/go-redis/v9" && (dir == "." || dir == "internal/driver/goredis")
			if !standard && !goRedis && (!isOwn || !slices.Contains(layers[i+1:], own)) {
				t.Errorf("%s imports %s", dir, path)
			}
		}
	}
}

func TestFilesDoNotCallInCircles(t *testing.T) {
	for _, dir := range layers {
		s, calls := read(t, dir), make(map[string]map[string]string)
		for name, object := range s.info.Uses {
			if _, isFunc := object.(*types.Func); !isFunc || !object.Pos().IsValid() {
				continue
			}
			if from, to := s.fileOf(name.Pos()), s.fileOf(object.Pos()); from != to {
				if calls[from] == nil {
					calls[from] = make(map[string]string)
				}
				calls[from][to] = name.Name
			}
		}
		if dir == "internal/core" && len(calls) < 5 {
			t.Fatalf("found only these calls in the core: %v", calls)
		}
		if path := circle(calls); path != nil {
			for i := range path[1:] {
				t.Errorf("%s: %s calls %s in %s", dir, path[i], calls[path[i]][path[i+1]], path[i+1])
			}
		}
	}
}

// circle returns a path that ends where it begins, or nil.
func circle(calls map[string]map[string]string) []string {
	cleared := make(map[string]bool)
	var walk func(path []string, files []string) []string
	walk = func(path, files []string) []string {
		for _, file := range files {
			if i := slices.Index(path, file); i >= 0 {
				return append(path[i:], file)
			} else if cleared[file] {
				continue
			}
			if found := walk(append(path, file), slices.Sorted(maps.Keys(calls[file]))); found != nil {
				return found
			}
			cleared[file] = true
		}
		return nil
	}
	return walk(nil, slices.Sorted(maps.Keys(calls)))
}

func TestStateMachinesArePure(t *testing.T) {
	ofTheCore := []string{"cmp", "container/heap", "iter", "math", "slices", "time", module + "internal/alarm", module + "internal/spare", module + "internal/store"}
	ofTheGuard := []string{"cmp", "embed", "fmt", "strconv", "strings", "sync", "time"}
	ofMulti := []string{"cmp", "slices", "time", module + "internal/core"}
	durations := []string{"Duration", "Millisecond", "Second", "Minute", "Hour"}
	for dir, allowed := range map[string][]string{
		"internal/core": ofTheCore, "internal/alarm": ofTheCore, "internal/spare": nil, "internal/guard": ofTheGuard, "internal/multi": ofMulti,
	} {
		s := read(t, dir)
		for _, path := range s.imports() {
			if !slices.Contains(allowed, path) {
				t.Errorf("%s imports %s", dir, path)
			}
		}
		for _, file := range s.files {
			for node := range ast.Preorder(file) {
				if what := s.impurity(node, durations); what != "" {
					t.Errorf("%s: %s", s.positions.Position(node.Pos()), what)
				}
			}
			for _, decl := range file.Decls {
				if general, ok := decl.(*ast.GenDecl); ok && general.Tok == token.VAR && !isEmbedded(general) {
					t.Errorf("%s: a global variable", s.positions.Position(decl.Pos()))
				}
			}
		}
	}
}

// isEmbedded reports whether a declaration is that of a file's text, which Go does not allow to be a constant.
func isEmbedded(decl *ast.GenDecl) bool {
	return decl.Doc != nil && strings.HasPrefix(decl.Doc.List[len(decl.Doc.List)-1].Text, "//go:embed ")
}

// impurity names what is wrong with a node. durations are what it may take from package time.
func (s *source) impurity(node ast.Node, durations []string) string {
	switch node := node.(type) {
	case *ast.GoStmt, *ast.SelectStmt, *ast.ChanType:
		return "concurrency"
	case *ast.RangeStmt:
		if ranged := s.info.TypeOf(node.X); ranged != nil {
			if _, isMap := ranged.Underlying().(*types.Map); isMap {
				return "a loop over a map, whose order is random"
			}
		}
	case *ast.SelectorExpr:
		if name, ok := node.X.(*ast.Ident); ok && name.Name == "time" && !slices.Contains(durations, node.Sel.Name) {
			return "a clock"
		} else if node.Sel.Name == "Delivery" {
			return "state that the store shares between goroutines"
		}
	}
	return ""
}

// runtimeUse names what a node does that only a sched.Scheduler should.
func runtimeUse(node ast.Node) string {
	blocking := []string{"time.After", "time.AfterFunc", "time.NewTimer", "time.NewTicker", "time.Tick", "time.Sleep",
		"context.AfterFunc", "context.WithTimeout", "sync.WaitGroup", "sync.Cond"}
	switch node := node.(type) {
	case *ast.GoStmt:
		return "a goroutine"
	case *ast.SelectStmt:
		if !slices.ContainsFunc(node.Body.List, func(c ast.Stmt) bool { return c.(*ast.CommClause).Comm == nil }) {
			return "a select that blocks"
		}
	case *ast.SelectorExpr:
		if name := types.ExprString(node); slices.Contains(blocking, name) {
			return name
		}
	}
	return ""
}

func TestWhatTheSimulatorRunsBlocksOnlyThroughTheScheduler(t *testing.T) {
	for _, dir := range layers[:slices.Index(layers, "internal/core")] {
		s := read(t, dir)
		for _, file := range s.files {
			for node := range ast.Preorder(file) {
				if what := runtimeUse(node); what != "" {
					t.Errorf("%s: %s", s.positions.Position(node.Pos()), what)
				}
			}
		}
	}
}

func TestRootIsOnlyAPI(t *testing.T) {
	for _, path := range read(t, ".").imports() {
		if slices.Contains([]string{"sync", "sync/atomic", module + "internal/sched", module + "internal/engine"}, path) {
			t.Errorf("the root imports %s", path)
		}
	}
}

func TestOnlyTransitionsSetTheStateOfAnAcquisition(t *testing.T) {
	s, transitions := read(t, "internal/core"), 0
	for _, file := range s.files {
		for _, decl := range file.Decls {
			function, ok := decl.(*ast.FuncDecl)
			if !ok || !s.assigns(function, "internal/core.acquisitionState") {
				continue
			}
			transitions++
			if !strings.HasPrefix(function.Name.Name, "become") {
				t.Errorf("%s sets it", function.Name.Name)
			}
		}
	}
	if transitions == 0 {
		t.Error("no transition was found")
	}
}

// assigns reports whether a function assigns to something of the named type.
func (s *source) assigns(function *ast.FuncDecl, typeName string) bool {
	ofType := func(e ast.Expr) bool { return s.info.TypeOf(e) != nil && s.info.TypeOf(e).String() == typeName }
	for node := range ast.Preorder(function) {
		if assignment, ok := node.(*ast.AssignStmt); ok && slices.ContainsFunc(assignment.Lhs, ofType) {
			return true
		}
	}
	return false
}
