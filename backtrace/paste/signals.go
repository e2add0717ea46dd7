package paste

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
)

// signalNumbered returns nil for a number that it does not know.
func signalNumbered(number string) *backtrace.Signal {
	const lastStandardSignal = 31
	if n := integer(number); n >= 1 && n <= lastStandardSignal {
		return &backtrace.Signal{Name: abi.SignalName(n)}
	}
	return nil
}

// isFatal tells a crash from the signals at which a debugger stops a healthy process.
func isFatal(signal *backtrace.Signal) bool {
	return signal != nil && (abi.IsFaultSignal(signal.Name) || signal.Name == "SIGABRT" || signal.Name == "SIGSYS")
}
