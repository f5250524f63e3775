package layout

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/locktest"
)

// What can be wrong with the header of an if or a switch.
const (
	notADeclaration = "the init statement is not a :="
	notTested       = "the condition tests none of the variables that the init statement declares"
	command         = "the condition changes state"
)

// commands are the functions and methods of other packages that change state and also have a
// result to test. The methods of the package under test are recognized by what they do.
var commands = []string{
	"Close", "CompareAndDelete", "CompareAndSwap", "Decode", "Flush", "Kill", "Reset", "Run", "Scan",
	"Start", "Stop", "Swap", "TryLock", "TryRLock", "Unmarshal", "Wait", "Write",
}

// queries are methods that only answer a question, though they may first record that a lease has run out.
var queries = []string{"Err", "Held"}

func TestHeadersChangeNoState(t *testing.T) {
	exempt := []string{"test", "interop", "internal/testbed"}
	checked := 0
	err := fs.WalkDir(os.DirFS("../.."), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		hidden := dir != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden || slices.Contains(exempt, dir) {
			return fs.SkipDir
		}
		paths, err := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		if slices.ContainsFunc(paths, func(path string) bool { return !strings.HasSuffix(path, "_test.go") }) {
			checked++
			for _, fault := range checkHeaders(read(t, dir)) {
				t.Error(fault)
			}
		}
		return err
	})
	locktest.Must(t, err)
	if checked <= len(layers) {
		t.Fatalf("found only %d packages", checked)
	}
}

func TestHeaderCheckCatchesEachForm(t *testing.T) {
	const program = `package p
		type queue struct{ n int; next *queue; seen map[int]bool }
		func (q *queue) empty() bool { q = q.next; n := q.n; n--; return n < 0 }
		func (q *queue) pop() bool { q.n--; return q.n > 0 }
		func (q *queue) popTwo() bool { q.pop(); return q.pop() }
		func (q *queue) forget() bool { delete(q.seen, 1); return true }
		func f(q *queue, n int, err error, ready chan bool, value any) { %s }`
	for statement, want := range map[string]string{
		"if q.empty() {}":                           "",
		"if err := g(); err != nil {}":              "",
		"if v, ok := q.seen[n]; ok { _ = v }":       "",
		"switch m := n + 1; { case m > 0: }":        "",
		"switch m := n + 1; m {}":                   "",
		"switch v := value; v.(type) {}":            "",
		"if err = g(); err != nil {}":               notADeclaration,
		"if n += 2; n > 0 {}":                       notADeclaration,
		"if n++; n > 0 {}":                          notADeclaration,
		"if g(); n > 0 {}":                          notADeclaration,
		"if ready <- true; n > 0 {}":                notADeclaration,
		"if n > 0 {} else if n--; n > 0 {}":         notADeclaration,
		"switch n = 1; n {}":                        notADeclaration,
		"switch g(); value.(type) {}":               notADeclaration,
		"if m := g(); n > 0 { _ = m }":              notTested,
		"if n := g(); q.n > 0 { _ = n }":            notTested,
		"switch m := g(); { case n > 0: _ = m }":    notTested,
		"if <-ready {}":                             command,
		"if flag.CompareAndSwap(false, true) {}":    command,
		"if n > 0 && !timer.Stop() {}":              command,
		"if json.Unmarshal(nil, &value) != nil {}":  command,
		"if count.Add(1) == 1 {}":                   command,
		"if q.pop() {}":                             command,
		"if q.popTwo() {}":                          command,
		"switch q.forget() {}":                      command,
		"switch { case n > 0: case q.pop(): }":      command,
		"if g(func() bool { return q.empty() }) {}": "",
		"if g(func() bool { return q.pop() }) {}":   command,
	} {
		s := &source{positions: token.NewFileSet(), info: types.Info{Uses: make(map[*ast.Ident]types.Object)}}
		file, err := parser.ParseFile(s.positions, "p.go", fmt.Sprintf(program, statement), 0)
		locktest.Must(t, err)
		s.files = []*ast.File{file}
		// The names that the program does not declare stand for those of other packages.
		_, _ = (&types.Config{Error: func(error) {}}).Check("p", s.positions, s.files, &s.info)
		got := strings.Join(checkHeaders(s), "\n")
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", statement, got, want)
		}
	}
}

// checkHeaders returns what is wrong with the headers in a package.
func checkHeaders(s *source) (faults []string) {
	mutators := findMutators(s)
	report := func(at ast.Node, fault string) {
		faults = append(faults, fmt.Sprintf("%s: %s", s.positions.Position(at.Pos()), fault))
	}
	for _, file := range s.files {
		for node := range ast.Preorder(file) {
			init, conditions := header(node)
			if init != nil {
				if declaration, ok := init.(*ast.AssignStmt); !ok || declaration.Tok != token.DEFINE {
					report(init, notADeclaration)
				} else if !mentionsAny(conditions, declaration.Lhs) {
					report(init, notTested)
				}
			}
			for _, condition := range conditions {
				for part := range ast.Preorder(condition) {
					if isCommand(s, part, mutators) {
						report(part, command+": "+types.ExprString(part.(ast.Expr)))
					}
				}
			}
		}
	}
	return faults
}

// header takes an if or a switch apart. The cases of a switch count among its conditions.
func header(node ast.Node) (init ast.Stmt, conditions []ast.Node) {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init, []ast.Node{node.Cond}
	case *ast.TypeSwitchStmt:
		return node.Init, []ast.Node{node.Assign}
	case *ast.SwitchStmt:
		if node.Tag != nil {
			conditions = append(conditions, node.Tag)
		}
		for _, clause := range node.Body.List {
			for _, condition := range clause.(*ast.CaseClause).List {
				conditions = append(conditions, condition)
			}
		}
		return node.Init, conditions
	}
	return nil, nil
}

func mentionsAny(conditions []ast.Node, variables []ast.Expr) bool {
	found := false
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			// A field may have the name of a variable.
			ast.Inspect(node.X, visit)
			return false
		case *ast.Ident:
			found = found || slices.ContainsFunc(variables, func(v ast.Expr) bool { return types.ExprString(v) == node.Name })
		}
		return true
	}
	for _, condition := range conditions {
		ast.Inspect(condition, visit)
	}
	return found
}

func isCommand(s *source, node ast.Node, mutators map[token.Pos]bool) bool {
	switch node := node.(type) {
	case *ast.UnaryExpr:
		return node.Op == token.ARROW
	case *ast.CallExpr:
		callee, ok := node.Fun.(*ast.SelectorExpr)
		if !ok {
			return false
		}
		if own := s.info.Uses[callee.Sel]; own != nil && mutators[own.Pos()] {
			return true
		}
		if callee.Sel.Name == "Add" && len(node.Args) == 1 {
			// An atomic counter is stepped by one, and a time never is.
			return strings.TrimPrefix(types.ExprString(node.Args[0]), "-") == "1"
		}
		return slices.Contains(commands, callee.Sel.Name)
	}
	return false
}

// findMutators returns the positions of the names of the methods that write through a pointer
// receiver, themselves or by calling another such method on it.
func findMutators(s *source) map[token.Pos]bool {
	mutators := make(map[token.Pos]bool)
	for known := -1; known < len(mutators); {
		known = len(mutators)
		for _, file := range s.files {
			for _, decl := range file.Decls {
				if method, ok := decl.(*ast.FuncDecl); ok && !slices.Contains(queries, method.Name.Name) && writesToReceiver(s, method, mutators) {
					mutators[method.Name.Pos()] = true
				}
			}
		}
	}
	return mutators
}

func writesToReceiver(s *source, method *ast.FuncDecl, mutators map[token.Pos]bool) bool {
	if method.Recv == nil || len(method.Recv.List[0].Names) == 0 {
		return false
	}
	receiver := method.Recv.List[0]
	if _, isPointer := receiver.Type.(*ast.StarExpr); !isPointer {
		return false
	}
	inReceiver := func(target ast.Expr) bool {
		name, ok := root(target).(*ast.Ident)
		return ok && s.info.Uses[name] != nil && s.info.Uses[name].Pos() == receiver.Names[0].Pos()
	}
	for node := range ast.Preorder(method) {
		var targets []ast.Expr
		switch node := node.(type) {
		case *ast.AssignStmt:
			// To point the receiver at something else changes nothing.
			targets = slices.DeleteFunc(slices.Clone(node.Lhs), func(target ast.Expr) bool { return root(target) == target })
		case *ast.IncDecStmt:
			targets = []ast.Expr{node.X}
		case *ast.CallExpr:
			if slices.Contains([]string{"clear", "close", "delete"}, types.ExprString(node.Fun)) {
				targets = node.Args[:1]
			} else if callee, ok := node.Fun.(*ast.SelectorExpr); ok && s.info.Uses[callee.Sel] != nil && mutators[s.info.Uses[callee.Sel].Pos()] {
				targets = []ast.Expr{callee.X}
			}
		}
		if slices.ContainsFunc(targets, inReceiver) {
			return true
		}
	}
	return false
}

// root returns the a of a.b[c].d.
func root(expr ast.Expr) ast.Expr {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.SelectorExpr:
		return root(expr.X)
	case *ast.IndexExpr:
		return root(expr.X)
	case *ast.StarExpr:
		return root(expr.X)
	}
	return expr
}
