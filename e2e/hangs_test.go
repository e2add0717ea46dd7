//go:build e2e && linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

var hangCodes = []report.Code{report.Deadlock, report.AbandonedLock, report.LockContention, report.ThreadPoolStarvation}

// hang is what a scenario of Stuck.cs must give.
type hang struct {
	// finding is the code and certainty of its one hang, or "".
	finding string
	verdict string
	// waits has, by a thread's name, the kind of its wait and the name of the owner, if any. A kind may be left out.
	waits map[string]string
	// since is the first runtime that shows it.
	since lab.Version
}

const (
	certainDeadlock = "deadlock certain"
	likelyDeadlock  = "deadlock likely"
	poolWorker      = ".NET T" // the name has changed
)

func twoTellers(first, second string) map[string]string {
	return map[string]string{"teller0": first + " teller1", "teller1": second + " teller0"}
}

var hangs = map[string]hang{
	"monitors": {certainDeadlock, `^Deadlock of .*teller.* over the locks on .*Stuck.Vault`, map[string]string{
		"teller0": "monitor teller1", "teller1": "monitor teller2", "teller2": "monitor teller0", "bystander": "monitor teller1",
	}, lab.Net3},
	"timed":        {likelyDeadlock, `^Deadlock`, twoTellers("monitor", "monitor"), lab.Net3},
	"synchronized": {certainDeadlock, `Stuck.Program.Audit`, twoTellers("monitor", "monitor"), lab.Net3},
	"pulsed":       {certainDeadlock, `^Deadlock`, twoTellers("monitor", "monitor"), lab.Net3},
	"join":         {certainDeadlock, `Stuck.Program.Post`, twoTellers("join", "monitor"), lab.Net3},
	"writers":      {certainDeadlock, `ReaderWriterLockSlim`, twoTellers("reader-writer-lock", "reader-writer-lock"), lab.Net3},
	"upgraders":    {certainDeadlock, `ReaderWriterLockSlim`, twoTellers("reader-writer-lock", "reader-writer-lock"), lab.Net3},
	"mutexes":      {certainDeadlock, `pthread mutex`, twoTellers("mutex", "mutex"), lab.Net3},
	"locks":        {certainDeadlock, `System.Threading.Lock`, twoTellers("lock", "lock"), lab.Net9},
	"task":         {likelyDeadlock, `Stuck.Program.Post`, map[string]string{"teller0": "task " + poolWorker}, lab.Net6},
	"async":        {likelyDeadlock, `the task of Stuck.Program.Close`, map[string]string{"teller0": "task " + poolWorker}, lab.Net6},
	"constructor":  {certainDeadlock, `Stuck.Rates..cctor`, map[string]string{"teller0": "join reader", "reader": " teller0"}, lab.Net6},
	"abandoned":    {"abandoned-lock likely", `Post for the lock on Stuck.Ledger, whose holder has ended`, map[string]string{"customer0": "monitor"}, lab.Net6},
	"queue": {"lock-contention likely", `6 threads wait in Stuck.Program.Post .* "cashier" holds while it sleeps in Stuck.Program.Hold`,
		map[string]string{"customer0": "monitor cashier", "customer5": "monitor cashier", "cashier": "sleep"}, lab.Net3},
	"readers": {"lock-contention likely", `5 threads wait .* ReaderWriterLockSlim$`, map[string]string{"customer0": "reader-writer-lock"}, lab.Net3},
	"starved": {"thread-pool-starvation likely", `4 of 4 workers wait for a task in Stuck.Program.Quote, with 96 work items queued`, nil, lab.Net6},
	"nested":  {"thread-pool-starvation likely", `with 4 work items queued`, nil, lab.Net6},
	"blocked": {"", `^No crash or deadlock is shown: 3 of \d+ threads wait for a task in Stuck.Program.Quote$`, nil, lab.Net3},
	"healthy": {"", `^No crash or deadlock is shown: 5 of \d+ threads wait for a SemaphoreSlim`, map[string]string{
		"porter": "pulse", "cashier": "sleep", "customer0": "semaphore", "event": "event", "handle": "wait-handle", "tasks": "task",
	}, lab.Net3},
}

func hangsIn(made *report.Report) string {
	var found []string
	for _, f := range made.Findings {
		if slices.Contains(hangCodes, f.Code) {
			found = append(found, fmt.Sprint(f.Code, " ", f.Certainty))
		}
	}
	return strings.Join(found, ", ")
}

func (want hang) check(t *testing.T, made *report.Report) {
	t.Helper()
	assert.Equal(t, want.finding, hangsIn(made))
	assert.Regexp(t, want.verdict, made.Verdict)
	assert.Equal(t, want.finding != "", made.Signature != "")
	names, waits := map[int]string{}, map[string]*report.Wait{}
	for _, thread := range made.Threads {
		names[thread.ID], waits[thread.Name] = thread.Name, thread.WaitsFor
	}
	for name, wait := range want.waits {
		kind, owner, _ := strings.Cut(wait, " ")
		if got := waits[name]; assert.NotNil(t, got, name) {
			assert.True(t, kind == "" || kind == string(got.Kind), "%s: %+v", name, got)
			assert.True(t, strings.HasPrefix(names[got.Owner], owner) && (owner == "") == (got.Owner == 0), "%s waits for %q", name, names[got.Owner])
		}
	}
}

// pidOf returns the arguments that name a running program.
func pidOf(t *testing.T, pid int) []string {
	t.Helper()
	if file, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid)); err != nil {
		testkit.Unavailable(t, "needs the right to trace a process: %v", err)
	} else {
		file.Close()
	}
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && scope[0] != '0' && os.Geteuid() != 0 {
		testkit.Unavailable(t, "needs kernel.yama.ptrace_scope=0")
	}
	return []string{"--pid", strconv.Itoa(pid)}
}

func startStuck(t *testing.T, capture lab.Capture, version lab.Version, scenario string) lab.Running {
	t.Helper()
	return capture.Start(t, append(lab.Stuck(t, version), scenario)...)
}

func packOf(t *testing.T, inputs ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hang.zip")
	output(t, nil, append([]string{"pack", "-o", path}, inputs...)...)
	return path
}

func TestHangsOfARunningProcess(t *testing.T) {
	eachVersion(t, lab.Versions, func(t *testing.T, version lab.Version) {
		for scenario, want := range hangs {
			if slices.Index(lab.Versions, version) >= slices.Index(lab.Versions, want.since) {
				t.Run(scenario, func(t *testing.T) {
					want.check(t, stitch(t, pidOf(t, startStuck(t, lab.Capture{}, version, scenario).PID)...))
				})
			}
		}
	})
}

// The framework's own methods are compiled by the JIT here, which inlines other ones.
func TestHangsWithoutPrecompiledCode(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net8, lab.Net10}, func(t *testing.T, version lab.Version) {
		for _, scenario := range []string{"join", "writers", "task", "async", "starved"} {
			t.Run(scenario, func(t *testing.T) {
				running := startStuck(t, lab.Capture{Settings: []string{"ReadyToRun=0", "TieredCompilation=0"}}, version, scenario)
				hangs[scenario].check(t, stitch(t, pidOf(t, running.PID)...))
			})
		}
	})
}

func TestABusyProcessIsNeverCalledStuck(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net8, lab.Net10}, func(t *testing.T, version lab.Version) {
		pid := pidOf(t, startStuck(t, lab.Capture{}, version, "churn").PID)
		for range 30 {
			made := stitch(t, pid...)
			require.NotRegexp(t, "deadlock|abandoned", hangsIn(made), made.Findings[0].Message)
		}
	})
}

func TestEveryAccountOfAHangAgrees(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net8, lab.Net9, lab.Net10}, func(t *testing.T, version lab.Version) {
		for _, scenario := range []string{"monitors", "async", "queue", "starved"} {
			t.Run(scenario, func(t *testing.T) {
				running := startStuck(t, bothDumps, version, scenario)
				pid := pidOf(t, running.PID)
				live := stitch(t, pid...)
				agrees := func(t *testing.T, input string) {
					t.Helper()
					made := stitch(t, input)
					hangs[scenario].check(t, made)
					assert.Equal(t, live.Signature, made.Signature)
				}
				t.Run("pack of the process", func(t *testing.T) { agrees(t, packOf(t, pid...)) })
				t.Run("on request", func(t *testing.T) { agrees(t, running.Dump(t, version, "--withheap")) })
				eachDump(t, running.Abort(t), func(t *testing.T, core string) {
					agrees(t, core)
					agrees(t, packOf(t, core))
				})
			})
		}
	})
}

func TestAMinidumpRulesOutNoDeadlock(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net8, lab.Net10}, func(t *testing.T, version lab.Version) {
		made := stitch(t, startStuck(t, lab.Capture{}, version, "monitors").Dump(t, version, "--normal"))
		assert.Regexp(t, `^Deadlock|^No cause is shown`, made.Verdict)
		if hangsIn(made) == "" {
			assert.Contains(t, made.Findings[slices.IndexFunc(made.Findings, func(f report.Finding) bool { return f.Code == report.ThreadSummary })].Commands, "createdump --withheap PID")
		}
	})
}

func TestMissingFilesRuleOutNoHang(t *testing.T) {
	t.Parallel()
	for scenario, verdict := range map[string]string{"monitors": "^Deadlock", "locks": "^No cause is shown", "starved": "^No cause is shown"} {
		dump := startStuck(t, lab.Capture{}, lab.Net10, scenario).Dump(t, lab.Net10, "--withheap")
		made := stitch(t, dump, "--sysroot", t.TempDir())
		assert.Regexp(t, verdict, made.Verdict)
		assert.NotContains(t, made.Verdict, " run")
	}
}

func TestAPostedDeadlockStaysOne(t *testing.T) {
	t.Parallel()
	pid := pidOf(t, startStuck(t, lab.Capture{}, lab.Net10, "monitors").PID)
	made := stitch(t, write(t, "posted.txt", string(output(t, nil, pid...))))
	assert.Regexp(t, "^Deadlock in Stuck.Program", made.Verdict)
	assert.Equal(t, stitch(t, pid...).Signature, made.Signature)
}

// The program's folder exists only in the container, where it is process 1.
func TestAProcessInAContainer(t *testing.T) {
	t.Parallel()
	unshare := []string{testkit.Tool(t, "unshare"), "--user", "--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc"}
	if printed, err := exec.CommandContext(t.Context(), unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		testkit.Unavailable(t, "needs user namespaces: %s", printed)
	}
	for _, scenario := range []string{"locks", "mutexes", "abandoned"} {
		stuck, folder := lab.Stuck(t, lab.Net10), t.TempDir()
		const script = `mount -t tmpfs none "$1" && cp "$2"/Stuck.* "$1" && exec "$3" "$1/Stuck.dll" "$4"`
		outer := lab.Capture{}.Start(t, append(unshare, "sh", "-c", script, "sh", folder, filepath.Dir(stuck[1]), stuck[0], scenario)...)
		pid, err := strconv.Atoi(strings.TrimSpace(lab.Run(t, testkit.Tool(t, "pgrep"), "--parent", strconv.Itoa(outer.PID))))
		require.NoError(t, err)
		require.NoFileExists(t, filepath.Join(folder, "Stuck.pdb"))
		made := stitch(t, pidOf(t, pid)...)
		hangs[scenario].check(t, made)
		assert.Equal(t, 1, made.PID)
		assert.Contains(t, made.Findings[0].Message, "Stuck.cs:")
	}
}

// bank is the service of Bank.cs.
type bank struct {
	lab.Running
	t *testing.T
}

// startBank returns a service that has answered enough requests for its code to be optimised.
func startBank(t *testing.T, version lab.Version, settings ...string) bank {
	t.Helper()
	b := bank{lab.Capture{Core: true, Settings: settings}.Start(t, lab.Service(t, "Bank", version)...), t}
	for range 200 {
		require.NoError(t, b.get("transfer?from=0"))
		require.NoError(t, b.get("rate?delay=1"))
	}
	return b
}

func (b bank) get(path string) error {
	request, err := http.NewRequestWithContext(b.t.Context(), http.MethodGet, b.Ready+"/"+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return err
}

// expect sends requests that get no answer, and looks at the service until it shows the hang. Its core must then too.
func (b bank) expect(want hang, paths ...string) {
	for _, path := range paths {
		go func() { _ = b.get(path) }()
	}
	var made *report.Report
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && (made == nil || hangsIn(made) != want.finding); {
		time.Sleep(time.Second)
		made = stitch(b.t, pidOf(b.t, b.PID)...)
	}
	want.check(b.t, made)
	want.check(b.t, stitch(b.t, b.Abort(b.t).Core(b.t)))
}

func TestAStuckService(t *testing.T) {
	eachVersion(t, []lab.Version{lab.Net8, lab.Net10}, func(t *testing.T, version lab.Version) {
		t.Run("deadlocked", func(t *testing.T) {
			b := startBank(t, version)
			hang{verdict: `^No crash or deadlock is shown`}.check(t, stitch(t, pidOf(t, b.PID)...))
			b.expect(hang{finding: certainDeadlock, verdict: `in Bank.AccountsController.Transfer, over the lock on Bank.Account$`},
				"transfer?from=0&meet=true", "transfer?from=1&meet=true")
		})
		t.Run("starved", func(t *testing.T) {
			startBank(t, version, "ThreadPool_ForceMinWorkerThreads=2", "ThreadPool_ForceMaxWorkerThreads=8").expect(
				hang{finding: "thread-pool-starvation likely", verdict: `workers wait for the task of Bank.AccountsController.FetchRate in Bank.AccountsController.Rate,`},
				slices.Repeat([]string{"rate?delay=600000"}, 50)...)
		})
	})
}
