package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

// callSite explains the call that a pasted listing shows before a frame's return address.
func callSite(fail *triage.Failure) (found []finding) {
	type site struct {
		listing []backtrace.ListedInstruction
		arch    backtrace.Arch
	}
	sites := map[backtrace.Address]site{}
	for _, target := range fail.Targets {
		for _, listing := range target.Process.Listings {
			for i, row := range listing {
				sites[row.Address] = site{listing[:i], target.Process.Arch}
			}
		}
	}
	for thread, stack := range fail.Stacks {
		for i := 0; i < len(stack.Frames) && len(sites) > 0 && len(found) < maxListed; i++ {
			f := &stack.Frames[i]
			if f.PC == nil || f.Interrupted || f.Inlined || len(sites[*f.PC].listing) == 0 {
				continue
			}
			before := sites[*f.PC]
			delete(sites, *f.PC)
			if call := describeListedCall(before.arch, before.listing); call != "" {
				found = append(found, find(report.CallSite, report.Certain, "The instruction before the return address %s is an ordinary call: %s.", f.PC, call).at(thread, i))
			}
		}
	}
	return found
}

// describeListedCall returns the last instruction of a listing and where it leads, or "" if it is not a call.
func describeListedCall(arch backtrace.Arch, listing []backtrace.ListedInstruction) string {
	call := listing[len(listing)-1].Text
	mnemonic, operands := splitInstruction(call)
	if !slices.Contains([]string{"call", "callq", "calll", "bl", "blx", "blr", "jal", "jalr"}, mnemonic) || len(operands) == 0 {
		return ""
	}
	target, known := constantIn(strings.TrimPrefix(operands[0], "*"), listing[:len(listing)-1])
	switch {
	case !known:
		return quoted(call)
	case arch == backtrace.ARM && target&1 != 0:
		return fmt.Sprintf("%s, to Thumb code at %s, an address that the instructions before it load", quoted(call), target&^1)
	default:
		return fmt.Sprintf("%s, to %s, an address that the instructions before it load", quoted(call), target)
	}
}

func splitInstruction(text string) (mnemonic string, operands []string) {
	text, _, _ = strings.Cut(text, ";")
	fields := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(fields) == 0 {
		return "", nil
	}
	return fields[0], fields[1:]
}

// constantIn returns the value that the last instructions of a listing move into a register, in parts or whole.
func constantIn(register string, listing []backtrace.ListedInstruction) (backtrace.Address, bool) {
	const half = 0xffff
	var value, filled uint64
	for _, row := range slices.Backward(listing) {
		mnemonic, operands := splitInstruction(row.Text)
		if len(operands) == 2 && strings.HasPrefix(register, "%") {
			operands[0], operands[1] = operands[1], operands[0] // AT&T syntax
		}
		if !strings.HasPrefix(mnemonic, "mov") && !strings.HasPrefix(mnemonic, "ldr") {
			break // anything else may change the register, or be a branch
		}
		if len(operands) < 2 || operands[0] != register {
			continue
		}
		part, err := immediate(operands[1])
		if err != nil || strings.HasPrefix(register, "%") && !strings.HasPrefix(operands[1], "$") {
			break
		}
		var shift uint64
		if mnemonic == "movt" {
			shift = 16
		} else if len(operands) >= 4 && operands[2] == "lsl" {
			shift, _ = immediate(operands[3])
		}
		value |= part << shift &^ filled
		switch filled |= half << shift; mnemonic {
		case "movt", "movk":
		case "mov", "movw", "movz", "movq", "movabs", "movabsq":
			return backtrace.Address(value), true
		default:
			return 0, false
		}
	}
	return 0, false
}

func immediate(operand string) (uint64, error) {
	return strconv.ParseUint(strings.TrimLeft(operand, "#$"), 0, 64)
}
