package explain

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
)

// exitRace finds a thread that failed while another was running the process's exit handlers.
func exitRace(fail *triage.Failure) []finding {
	if fail.Blame == none || fail.Kind == triage.Overflow || fail.Thrown || fail.Roles&callstack.FailsFast != 0 || !fail.Faulted && !fail.Aborted {
		return nil
	}
	for thread, stack := range fail.Stacks {
		if thread == fail.Thread || stack.Target != fail.Stack.Target {
			continue
		}
		for i := range stack.Frames {
			if f := &stack.Frames[i]; slices.Contains(exitHandlers, f.Function) {
				found := cause(fail, report.ExitRace, report.Likely,
					"%s was in %s, freeing libraries' global state as the process exited, while this thread still used it. "+
						"The runtime does not stop other threads first.", threadName(stack), f.Function).
					next("Stop and await background work before Main returns or Environment.Exit is called.").
					titled(location, "Crash during exit", "another thread was running the exit handlers").superseding(report.NativeLibraryFault)
				found.Threads = []int{fail.Thread, thread}
				return found.alone()
			}
		}
	}
	return nullOpenSSLLock(fail)
}

// nullOpenSSLLock is for a fault whose main thread is already gone, or was not pasted.
func nullOpenSSLLock(fail *triage.Failure) []finding {
	const lockFrames = 4 // the C library's, above OpenSSL's
	i := fail.Frames.First(fail.Start, func(f *callstack.Frame) bool {
		return f.Is("CRYPTO_THREAD_read_lock", "CRYPTO_THREAD_write_lock")
	})
	if !fail.Faulted || i == none || i > fail.Start+lockFrames {
		return nil
	}
	return cause(fail, report.ExitRace, report.Possible, "The fault is on one of OpenSSL's locks, which it frees when the process exits, while other threads may still run.").
		next("See whether the main thread is in exit, or already gone. If so, stop and await background work before Main returns.").alone()
}

var exitHandlers = []string{"exit", "__GI_exit", "__run_exit_handlers", "OPENSSL_cleanup", "__cxa_finalize", "_dl_fini", "__funcs_on_exit"}

func threadName(stack *callstack.Stack) string {
	if stack.Thread.ID == 0 {
		return "Another thread"
	}
	return fmt.Sprintf("Thread %d", stack.Thread.ID)
}
