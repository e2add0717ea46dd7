package main

import (
	"fmt"
	"slices"
	"strings"
)

func completion(shell string) string {
	return map[string]func([]*command) string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[shell](commands())
}

// takesPath reports whether a flag's value is completed from the file system.
func (o option) takesPath() bool { return slices.Contains([]string{"DIR", "PATH", "FILE"}, o.value) }

func namesOf(all []*command) string {
	var names []string
	for _, c := range all[1:] {
		names = append(names, c.name)
	}
	return strings.Join(names, " ")
}

// defaultLast orders the commands for a case statement, and gives the pattern of each.
func defaultLast(all []*command, each func(pattern string, c *command)) {
	for _, c := range all[1:] {
		each(c.name, c)
	}
	each("*", all[0])
}

func bashCompletion(all []*command) string {
	var out strings.Builder
	out.WriteString(`_stackstitch() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} flags= words=
  case ${COMP_WORDS[1]} in
`)
	var values []string
	defaultLast(all, func(pattern string, c *command) {
		var flags []string
		for _, o := range c.options() {
			flags = append(flags, o.spellings()...)
			if arm := fmt.Sprintf("    --%s) words='%s' ;;\n", o.long, strings.Join(o.words, " ")); o.words != nil && !slices.Contains(values, arm) {
				values = append(values, arm)
			}
		}
		fmt.Fprintf(&out, "    %s) flags='%s' words='%s' ;;\n", pattern, strings.Join(flags, " "), strings.Join(c.words, " "))
	})
	fmt.Fprintf(&out, `  esac
  case $before in
%s  esac
  if [[ $word == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
  elif ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W '%s' -f -- "$word")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  fi
}
complete -o default -o filenames -F _stackstitch stackstitch
`, strings.Join(values, ""), namesOf(all))
	return out.String()
}

func zshCompletion(all []*command) string {
	quote := strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`).Replace
	var out strings.Builder
	out.WriteString("#compdef stackstitch\n\n_stackstitch() {\n  case $words[2] in\n")
	defaultLast(all, func(pattern string, c *command) {
		fmt.Fprintf(&out, "    %s) _arguments \\\n", pattern)
		for _, o := range c.options() {
			value := ""
			switch {
			case o.takesPath():
				value = ":" + o.value + ":_files"
			case o.value != "":
				value = ":" + o.value + ":(" + strings.Join(o.words, " ") + ")"
			}
			for _, spelling := range o.spellings() {
				fmt.Fprintf(&out, "      '*%s[%s]%s' \\\n", spelling, quote(o.usage), value)
			}
		}
		fmt.Fprintf(&out, "      '1:command or input:{compadd %s; _files}' \\\n", namesOf(all))
		if c.words != nil {
			fmt.Fprintf(&out, "      '2:%s:(%s)' ;;\n", c.name, strings.Join(c.words, " "))
		} else {
			out.WriteString("      '*:file:_files' ;;\n")
		}
	})
	out.WriteString("  esac\n}\n\nif [[ $funcstack[1] == _stackstitch ]]; then _stackstitch \"$@\"; else compdef _stackstitch stackstitch; fi\n")
	return out.String()
}

func fishCompletion(all []*command) string {
	quote := strings.NewReplacer("'", `\'`).Replace
	var out strings.Builder
	for _, c := range all {
		when := "complete -c stackstitch -n '__fish_seen_subcommand_from " + c.name + "'"
		if c.name == "" {
			when = "complete -c stackstitch -n 'not __fish_seen_subcommand_from " + namesOf(all) + "'"
		} else {
			fmt.Fprintf(&out, "complete -c stackstitch -n __fish_use_subcommand -a %s -d '%s'\n", c.name, quote(c.summary))
		}
		if c.words != nil {
			fmt.Fprintf(&out, "%s -f -a '%s'\n", when, strings.Join(c.words, " "))
		}
		for _, o := range c.options() {
			line := when + " -l " + o.long
			if o.short != "" {
				line += " -s " + o.short
			}
			if o.takesPath() {
				line += " -r"
			} else if o.value != "" {
				line += " -x -a '" + strings.Join(o.words, " ") + "'"
			}
			fmt.Fprintf(&out, "%s -d '%s'\n", line, quote(o.usage))
		}
	}
	return out.String()
}
