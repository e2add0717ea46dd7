//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

var nativeValues = map[string]knownValues{
	"weigh": {"extra": "6", "this.next": "null", "this:": "const depot::Parcel*"},
	"label": {"copies": "3", "sheets": "6", "parcel.zone": "1500"},
	"ship": {
		"parcel.serial": "-5000000000", "parcel.size": "Tiny", "parcel.fragile": "1", "parcel.floor": "-3", "parcel.zone": "1500",
		"parcel.code": "A-17", "parcel.grid[1][2]": "-6", "parcel.whole": "16909060", "parcel.low": "4", "parcel.weight": "1.5",
		"pair.first": "4", "pair.second": "-9", "note": "handle with care", "id": "18000000000000000000", "urgent": "true",
		"colour": "Green", "ratio": "0.25", "limit": "-7", "turn": "3", "square": "9", "owner._M_dataplus._M_p": "handle with care",
	},
}

func buildValues(t *testing.T, compiler, flags string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "values")
	lab.Run(t, append([]string{testkit.Tool(t, compiler), "-g", "-funwind-tables", "-o", program, lab.Source("values.cpp")}, strings.Fields(flags)...)...)
	return program
}

func expectNativeValues(t *testing.T, thread report.Thread, flags string) {
	t.Helper()
	assert.Greater(t, expectValues(t, thread, nativeValues, !strings.Contains(flags, "-O0")), 15)
	assert.NotContains(t, valuesIn(t, thread, "ship"), "later", "its declaration has not run")
}

func TestNativeValues(t *testing.T) {
	for _, flags := range []string{"-O0", "-O2", "-O0 -gdwarf-2", "-O2 -gdwarf-4", "-O2 -gsplit-dwarf", "-Og -no-pie"} {
		t.Run(flags, func(t *testing.T) {
			program := buildValues(t, "g++", flags)
			core := kernelCore.Crash(t, program).Core(t)
			thread := crashedThread(t, stitch(t, "--values", core))
			expectNativeValues(t, thread, flags)
			expectGDBAgrees(t, program, core, thread)
		})
	}
}

func TestNativeValuesOnARM(t *testing.T) {
	for triple, emulator := range map[string]string{"aarch64-linux-gnu": "qemu-aarch64", "arm-linux-gnueabihf": "qemu-arm"} {
		for _, flags := range []string{"-O0", "-O2"} {
			t.Run(emulator+" "+flags, func(t *testing.T) {
				program := buildValues(t, triple+"-g++", flags)
				core := kernelCore.Crash(t, testkit.Tool(t, emulator), "-L", "/usr/"+triple, program).EmulatorCore(t)
				expectNativeValues(t, crashedThread(t, stitch(t, "--values", "--sysroot", "/usr/"+triple, "--images", filepath.Dir(program), core)), flags)
			})
		}
	}
}

// TestValuesInLibc has real optimised code, where the system has the C library's debug information.
func TestValuesInLibc(t *testing.T) {
	program := compileC(t, "inlibc.c", "inlibc", "-O2 -pthread")
	for _, how := range []string{"assert", "free", "fprintf", "qsort"} {
		t.Run(how, func(t *testing.T) {
			core := kernelCore.Crash(t, program, how, "main").Core(t)
			expectGDBAgrees(t, program, core, crashedThread(t, stitch(t, "--values", "--no-redact", core)))
		})
	}
}

// spellingScript has gdb spell the values of some expressions as a report does. It leaves out the frames of tail calls,
// which it makes up.
const spellingScript = `
import json
def spell(v, is_text):
    t = v.type.strip_typedefs()
    if t.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF): return spell(v.referenced_value(), is_text)
    if is_text: return v.string().split("\0")[0]
    if t.code == gdb.TYPE_CODE_PTR: return hex(int(v)) if int(v) else "null"
    if t.code in (gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_FLT): return str(v).split("::")[-1]
    return str(int(v))
gdb.execute("set backtrace past-main on")
frames, frame = [], gdb.newest_frame()
while frame:
    if frame.type() != gdb.TAILCALL_FRAME: frames.append(frame)
    frame = frame.older()
answers = []
for q in json.load(open(QUESTIONS)):
    frames[q["Frame"]].select()
    try: answers.append(spell(gdb.parse_and_eval(q["Expression"]), q["Text"]))
    except gdb.error as e: answers.append("error: %s" % e)
print("ANSWERS" + json.dumps(answers))
`

type gdbQuestion struct {
	Frame      int
	Expression string
	Text       bool
	ours       string
}

func appendQuestions(all []gdbQuestion, frame int, prefix string, variables []backtrace.Variable) []gdbQuestion {
	count := map[string]int{}
	for _, v := range variables {
		count[v.Name]++
	}
	for _, v := range variables {
		if count[v.Name] > 1 { // gdb takes the innermost
			continue
		}
		expression := strings.Replace(prefix+v.Name, ".[", "[", 1)
		if v.Value != nil && (!v.Text || !v.Partial) {
			all = append(all, gdbQuestion{frame, expression, v.Text, *v.Value})
		}
		all = appendQuestions(all, frame, expression+".", v.Fields)
	}
	return all
}

// expectGDBAgrees asks gdb for every value that a thread's frames have.
func expectGDBAgrees(t *testing.T, program, core string, thread report.Thread) {
	t.Helper()
	var questions []gdbQuestion
	for i, frame := range thread.Frames {
		questions = appendQuestions(questions, i, "", frame.Variables)
	}
	require.NotEmpty(t, questions)
	encoded, err := json.Marshal(questions)
	require.NoError(t, err)
	script := strings.Replace(spellingScript, "QUESTIONS", strconv.Quote(write(t, "questions.json", string(encoded))), 1)
	printed, _ := askGDB(t, program, core, "source "+write(t, "spell.py", script))
	_, line, found := strings.Cut(printed, "ANSWERS")
	require.True(t, found, printed)
	var answers []string
	require.NoError(t, json.NewDecoder(strings.NewReader(line)).Decode(&answers))
	for i, q := range questions {
		assert.Equal(t, answers[i], q.ours, "%s in frame %d, %s", q.Expression, q.Frame, thread.Frames[q.Frame].Function)
	}
	t.Logf("%d values were compared", len(questions))
}
