package layout

import (
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPackagesStaySmall(t *testing.T) {
	const maxGroups, maxLines, maxCommandLines = 16, 6500, 2200
	lines := map[string]int{}
	for _, s := range sources(t) {
		text, err := os.ReadFile(filepath.Join(root, s.name))
		if err != nil {
			t.Fatal(err)
		}
		lines[s.pkg] += strings.Count(string(text), "\n")
	}
	for pkg, n := range lines {
		if n > maxLines || pkg == "cmd/simload" && n >= maxCommandLines {
			t.Errorf("%s has %d lines; split it by job", pkg, n)
		}
	}
	if groups, err := os.ReadDir(filepath.Join(root, "internal")); err != nil || len(groups) > maxGroups {
		t.Errorf("internal has %d folders, and may have %d (%v)", len(groups), maxGroups, err)
	}
}

func TestTheArchitectureNamesEveryPackageOfAGroup(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range sources(t) {
		if isInGroup, _ := path.Match("internal/*/*", s.pkg); isInGroup {
			_, row, _ := strings.Cut(string(page), "\n| `"+path.Dir(s.pkg)+"` |")
			row, _, _ = strings.Cut(row, "\n")
			if !strings.Contains(row, "`"+path.Base(s.pkg)+"`") {
				t.Fatalf("docs/architecture.md does not name %s in the row of its group", s.pkg)
			}
		}
	}
}

func TestTheArchitectureNamesOnlyFilesThatExist(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("`([a-z_0-9/]+\\.(?:go|txtar))`").FindAllStringSubmatch(string(page), -1) {
		var found []string
		for _, folder := range []string{"", "internal/*", "internal/*/*"} {
			files, _ := filepath.Glob(filepath.Join(root, folder, match[1])) // the pattern is valid
			found = append(found, files...)
		}
		if len(found) == 0 {
			t.Errorf("docs/architecture.md names %s, which does not exist", match[1])
		}
	}
}

// hiddenStatements returns the conditions of the if and switch statements that begin with a statement which changes
// something. A declaration is allowed, and so is a call whose error is all that the condition checks.
func (s source) hiddenStatements() (found []string) {
	check := func(init ast.Stmt, condition string) {
		assign, isAssign := init.(*ast.AssignStmt)
		checksError := isAssign && len(assign.Rhs) == 1 && types.ExprString(assign.Lhs[len(assign.Lhs)-1]) == "err" &&
			(condition == "err != nil" || condition == "err == nil")
		if init != nil && !checksError && (!isAssign || assign.Tok != token.DEFINE) {
			found = append(found, condition)
		}
	}
	ast.Inspect(s.syntax, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.IfStmt:
			check(node.Init, types.ExprString(node.Cond))
		case *ast.SwitchStmt:
			check(node.Init, "a switch")
		}
		return true
	})
	return found
}

func TestConditionsHideNoStatement(t *testing.T) {
	example := parse(t, "x/x.go",
		"package x\nfunc f() { if a = g(); a {}; if b := g(); b {}; if err = g(); err != nil {} }")
	if found := example.hiddenStatements(); len(found) != 1 || found[0] != "a" {
		t.Errorf("in the example, found %q", found)
	}
	for _, s := range sources(t) {
		for _, condition := range s.hiddenStatements() {
			if !strings.HasSuffix(s.name, ".pb.go") {
				t.Errorf("%s: put the statement before %q on a line of its own", s.name, condition)
			}
		}
	}
}
