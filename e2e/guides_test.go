//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// blocksOf returns the code in one language of a guide. Commands that need a cluster or a service are in console blocks.
func blocksOf(t *testing.T, guide, language string) (code string) {
	t.Helper()
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, filepath.Join(lab.Root(), "docs", "guides", guide+".md")), -1) {
		code += m[1]
	}
	require.NotEmpty(t, code)
	return code
}

// TestGuides runs the commands of each guide, after those that make what the guide takes for granted.
func TestGuides(t *testing.T) {
	const (
		crash   = "Null dereference (SIGSEGV) in codec::Reader<int>::read"
		oneCore = "DOTNET_DbgEnableMiniDump=1 DOTNET_DbgMiniDumpName=shop.core dotnet Shop.dll >shop.log 2>&1 || true\n"
	)
	testkit.Tool(t, "jq")
	host := lab.Runtime(t, lab.Net10).Host
	for guide, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"container": {before: `tar -chf shop.tar "$(dirname "$HOST")" "$(dirname "$CRASHER")" /lib/*/lib{c,m,stdc++,gcc_s}.so* /lib64 2>/dev/null`, want: []string{crash, "Crasher.cs:58", "1 crash in 1 bucket"}},
		"systemd":   {before: oneCore, want: []string{"shop.core", crash}},
		"ci":        {after: `cat "$GITHUB_STEP_SUMMARY"`, want: []string{crash, "### Null dereference"}},
		"issue":     {before: oneCore, want: []string{" " + crash, "stackstitch text"}},
		"hang": {
			before: `coproc exec "$HOST" "$STUCK" monitors; pid=$COPROC_PID; trap 'kill $pid' EXIT; read -r _ <&"${COPROC[0]}"`,
			want:   []string{"Deadlock"},
		},
	} {
		t.Run(guide, func(t *testing.T) {
			t.Parallel()
			const commands = `stackstitch() { $COMMAND "$@"; }; dotnet() { (ulimit -c 0; "$HOST" "$CRASHER" pinvoke); }`
			shell := exec.CommandContext(t.Context(), "bash", "-ec", strings.Join([]string{commands, c.before, blocksOf(t, guide, "sh"), c.after}, "\n"))
			shell.Dir, shell.Env = t.TempDir(), append(os.Environ(), "GITHUB_STEP_SUMMARY=summary.md", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
				"COMMAND="+strings.Join(command, " "), "HOST="+host, "CRASHER="+lab.Crasher(t), "STUCK="+lab.Program(t, "Stuck"))
			printed, err := shell.CombinedOutput()
			require.NoError(t, err, "%s", printed)
			for _, want := range c.want {
				assert.Contains(t, string(printed), want)
			}
		})
	}
}

func TestLibraryGuide(t *testing.T) {
	t.Parallel()
	program := exec.CommandContext(t.Context(), "go", "run", write(t, "main.go", blocksOf(t, "library", "go")))
	program.Env = append(os.Environ(), "CGO_ENABLED=0")
	program.Stdin = strings.NewReader("Unhandled exception. Mill.JamException: stuck\n   at Mill.Stone.Turn()\n")
	printed, err := program.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	assert.Regexp(t, "^v2-\\w+\n### Unhandled `Mill.JamException`", string(printed))
}
