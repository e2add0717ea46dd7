package live

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// mapping is a row of /proc/PID/maps.
type mapping struct {
	loaded.Mapping
	permissions string
}

// parseMaps yields the rows that can be read.
func parseMaps(text string) iter.Seq[mapping] {
	return func(yield func(mapping) bool) {
		for line := range strings.Lines(text) {
			// The range, permissions, offset, device, inode and a path, which may have spaces.
			cells := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
			if len(cells) < 5 {
				continue
			}
			row := mapping{permissions: cells[1]}
			start, end, _ := strings.Cut(cells[0], "-")
			offset, err := strconv.ParseUint(cells[2], 16, 63)
			if errors.Join(err, row.Start.UnmarshalText([]byte(start)), row.End.UnmarshalText([]byte(end))) != nil || row.End <= row.Start {
				continue
			}
			if row.FileOffset = int64(offset); len(cells) == 6 {
				row.Path = strings.TrimLeft(cells[5], " ")
			}
			if !yield(row) {
				return
			}
		}
	}
}

func (m mapping) region() backtrace.Region { return memory.Region(m.Start, m.End, m.permissions) }

// isDevice tells memory that a read could change.
func (m mapping) isDevice() bool {
	isMemory := strings.HasPrefix(m.Path, "/dev/shm/") || strings.HasPrefix(m.Path, "/dev/zero")
	return (strings.HasPrefix(m.Path, "/dev/") || strings.HasPrefix(m.Path, "/sys/")) && !isMemory
}

// status is the text of /proc/PID/status.
type status string

// words returns those of a field, of which there is always one.
func (s status) words(field string) []string {
	_, rest, _ := strings.Cut("\n"+string(s), "\n"+field+":")
	line, _, _ := strings.Cut(rest, "\n")
	if words := strings.Fields(line); len(words) > 0 {
		return words
	}
	return []string{""}
}

// number returns the last of a field's numbers, or 0. Of NSpid, that is the id inside the innermost container.
func (s status) number(field string) int {
	words := s.words(field)
	n, _ := strconv.Atoi(words[len(words)-1])
	return n
}

func (s status) hasEnded() bool {
	state := s.words("State")[0]
	return state == "" || state == "Z" || state == "X"
}

// mayTraceAny reports whether the process has CAP_SYS_PTRACE.
func (s status) mayTraceAny() bool {
	const capSysPtrace = 19
	capabilities, _ := strconv.ParseUint(s.words("CapEff")[0], 16, 64)
	return capabilities&(1<<capSysPtrace) != 0
}

// refusal says why a process cannot be traced, and what to do about it. yama is kernel.yama.ptrace_scope.
func refusal(cause error, target, self status, yama string) error {
	const grant = "Run stackstitch with sudo; in a container, add the capability SYS_PTRACE"
	var reason string
	switch tracer := target.number("TracerPid"); {
	case !errors.Is(cause, fs.ErrPermission):
		return cause
	case tracer != 0:
		reason = fmt.Sprintf("process %d is tracing it already. Detach that debugger, or wait for it to finish", tracer)
	case yama == "3":
		reason = "kernel.yama.ptrace_scope is 3, which forbids tracing until the machine is restarted. Have the runtime write a dump with dotnet-dump collect"
	case self.mayTraceAny():
		reason = "tracing is forbidden even with CAP_SYS_PTRACE, as by seccomp, AppArmor, SELinux or a user namespace. Run stackstitch as root on the host"
	case target.words("Uid")[0] != self.words("Uid")[0]:
		reason = fmt.Sprintf("it belongs to user %s, and stackstitch runs as user %s. %s", target.words("Uid")[0], self.words("Uid")[0], grant)
	case yama == "1" || yama == "2":
		reason = fmt.Sprintf("kernel.yama.ptrace_scope is %s, so tracing it takes CAP_SYS_PTRACE. %s", yama, grant)
	default:
		reason = "it has more privileges than stackstitch, or is not dumpable, or a security policy forbids tracing. " + grant
	}
	return fmt.Errorf("%w: %s", fs.ErrPermission, reason)
}
