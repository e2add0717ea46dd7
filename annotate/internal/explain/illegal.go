package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// illegalInstruction tells a deliberate trap from an instruction that the processor lacks.
func illegalInstruction(fail *triage.Failure) []finding {
	// ARMv7's code ends in either signal there, as soon as it starts.
	if death := fail.Said.Death().Signal; fail.Said.Has(backtrace.OldProcessor) && !runtimeIs(fail, backtrace.Mono) &&
		(death == "SIGILL" || death == "SIGSEGV" || fail.SignalIs("SIGILL", "SIGSEGV")) {
		return find(report.IllegalInstruction, report.Likely, "The text names an ARMv6 machine, such as a Raspberry Pi 1 or Zero. .NET's linux-arm build needs ARMv7.").
			next("Run it on a newer board, or on Mono.").titled(location, "Likely an ARMv6 processor, which .NET does not run on", "").withoutPlace().alone()
	}
	if len(fail.Frames) == 0 && fail.Signal == nil && fail.Said.Death().Signal == "SIGILL" {
		return find(report.IllegalInstruction, certainIf(fail.Said.Death().Status == 0), "The processor refused an instruction.").
			next("Usually the code was built for a newer processor. The output of dmesg names the library, and /proc/cpuinfo the processor's features.").alone()
	}
	if !fail.Faulted || !fail.SignalIs("SIGILL") {
		return nil
	}
	f := cause(fail, report.IllegalInstruction, report.Certain, "The processor refused an instruction in %s.", nameAt(fail, fail.Blame)).
		titled(signalLevel, "Illegal instruction (SIGILL)", "")
	in, known := fail.InstructionAt(fail.Start)
	if known && in.Flow == disasm.Traps {
		return f.adding(fmt.Sprintf("It is %s, which compilers put where a check has failed or code should never be reached.", quoted(in.String()))).
			next("Read the source at that place: look for a failed check, or a function that ends without returning a value.").alone()
	}
	if word, undefined := listedAsUndefined(fail); undefined {
		return f.adding(fmt.Sprintf("The debugger decodes neither its word, %s, nor those around it, so this is data and not code.", shortened(word))).
			next("Look for a function pointer or return address that was overwritten, and compare the file that holds this address with a fresh copy.").alone()
	}
	if known {
		f = f.adding(fmt.Sprintf("It is %s.", quoted(in.String())))
	}
	advice := "Usually the code was built for a newer processor, or an emulator lacks the instruction. Compare it with the features in /proc/cpuinfo."
	if fail.Process.Arch == backtrace.ARM {
		advice += " .NET needs ARMv7 with 32 floating-point registers, which a vfpv3d16 chip lacks."
	}
	return f.next(advice).alone()
}

// listedAsUndefined reports whether a pasted listing has no instruction at the fault, nor at most places near it.
func listedAsUndefined(fail *triage.Failure) (word string, undefined bool) {
	isUndefined := func(row backtrace.ListedInstruction) bool {
		return anyof.Contains(row.Text, ".inst", "(bad)", "<UNDEFINED>")
	}
	pc := fail.FaultPC()
	for _, rows := range fail.Process.Listings {
		at := slices.IndexFunc(rows, func(row backtrace.ListedInstruction) bool { return pc != nil && row.Address == *pc })
		if at != none && len(rows) > 2 && isUndefined(rows[at]) && 2*len(slices.DeleteFunc(slices.Clone(rows), isUndefined)) < len(rows)-1 {
			_, operands := splitInstruction(rows[at].Text)
			return cmp.Or(strings.Join(operands, " "), rows[at].Text), true
		}
	}
	return "", false
}
