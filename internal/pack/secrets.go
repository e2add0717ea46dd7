package pack

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/stackstitch/stackstitch/backtrace"
)

const (
	// maxArguments is above what the kernel lets a program start with.
	maxArguments = 8 << 20
	// Any pieceLength bytes of a secret are masked, since copies are often cut short or partly overwritten.
	// A secret that is shorter is masked where it is whole, down to shortestSecret.
	pieceLength, shortestSecret = 8, 4

	maskByte = '*'
)

// withheld is memory without the argument and environment strings.
type withheld struct {
	source backtrace.Memory
	hidden backtrace.Range
}

func (w withheld) Read(a address, p []byte) int {
	if a < w.hidden.End && w.hidden.Start < w.hidden.End {
		p = p[:min(address(len(p)), max(w.hidden.Start, a)-a)]
	}
	return w.source.Read(a, p)
}

// secretsOf returns a process's arguments, its environment variables, and the values of both.
func secretsOf(process *backtrace.Process) []string {
	secrets := append(strings.Fields(process.Command), process.Command)
	if r := process.Arguments; process.Memory != nil && r.Start < r.End {
		block := make([]byte, min(r.End-r.Start, maxArguments))
		secrets = append(secrets, strings.Split(string(block[:process.Memory.Read(r.Start, block)]), "\x00")...)
	}
	for _, secret := range secrets {
		if _, value, isSetting := strings.Cut(secret, "="); isSetting {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// mask finds the copies that a process made of its secrets, in UTF-8 and in the runtime's UTF-16.
type mask struct {
	// pieces are by their first shortestSecret bytes.
	pieces map[[shortestSecret]byte]map[string]bool
}

// newMask leaves out the pieces that are in public, since the report cannot be made without those.
func newMask(secrets []string, public []byte) mask {
	narrow := mask{map[[shortestSecret]byte]map[string]bool{}}
	for _, secret := range secrets {
		for at, length := 0, min(len(secret), pieceLength); length >= shortestSecret && at+length <= len(secret); at++ {
			narrow.add(secret[at : at+length])
		}
	}
	narrow.find(public, func(at, length int) {
		delete(narrow.pieces[[shortestSecret]byte(public[at:])], string(public[at:at+length]))
	})

	both := mask{map[[shortestSecret]byte]map[string]bool{}}
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder()
	for _, pieces := range narrow.pieces {
		for piece := range pieces {
			both.add(piece)
			// A piece may start or end inside a character.
			if wide, err := encoder.String(strings.ToValidUTF8(piece, "")); err == nil && len(wide) >= shortestSecret {
				both.add(wide)
			}
		}
	}
	return both
}

func (m mask) add(piece string) {
	key := [shortestSecret]byte([]byte(piece))
	if m.pieces[key] == nil {
		m.pieces[key] = map[string]bool{}
	}
	m.pieces[key][piece] = true
}

func (m mask) find(data []byte, found func(at, length int)) {
	for at := 0; at+shortestSecret <= len(data); at++ {
		pieces := m.pieces[[shortestSecret]byte(data[at:])]
		for length := shortestSecret; len(pieces) > 0 && length <= min(2*pieceLength, len(data)-at); length++ {
			if pieces[string(data[at:at+length])] {
				found(at, length)
			}
		}
	}
}

func (m mask) text(text string) string {
	masked := []byte(text)
	m.find([]byte(text), func(at, length int) { copy(masked[at:], bytes.Repeat([]byte{maskByte}, length)) })
	return string(masked)
}

// apply overwrites the secrets in runs of source, except where spare says. They are not made absent, because a
// scan of the stack would stop at the hole. It looks beyond each run, which may hold only the end of a piece.
func (m mask) apply(all runs, source backtrace.Memory, spare func(address) bool) {
	const reach = 2 * pieceLength
	for _, r := range all {
		var before, after [reach]byte
		lead := int(min(r.start, reach))
		for lead > 0 && source.Read(r.start.Add(int64(-lead)), before[:lead]) < lead {
			lead--
		}
		around := bytes.Join([][]byte{before[:lead], r.data, after[:source.Read(r.end(), after[:])]}, nil)
		m.find(around, func(at, length int) {
			for i := max(at-lead, 0); i < min(at-lead+length, len(r.data)); i++ {
				if !spare(r.start.Add(int64(i))) {
					r.data[i] = maskByte
				}
			}
		})
	}
}
