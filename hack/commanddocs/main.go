// Commanddocs prints the reference of kubectl tenantry, in Markdown.
package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/tenantry/tenantry/pkg/plugin"
)

func main() {
	// The plugin lists its commands in the order in which people come to need them.
	cobra.EnableCommandSorting = false
	root := plugin.NewCommand(genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	commands := leaves(root)
	name := func(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), root.CommandPath()+" ") }

	fmt.Printf("# Commands\n\n<!-- Generated from pkg/plugin by hack/update-commands.sh. Do not edit. -->\n\n%s\n\n```sh\n%s\n```\n", root.Long, unindent(root.Example))
	fmt.Print("\n| Command | Does |\n| --- | --- |\n")
	for _, cmd := range commands {
		fmt.Printf("| [`%s`](#%s) | %s |\n", name(cmd), strings.ReplaceAll(name(cmd), " ", "-"), cmd.Short)
	}
	for _, cmd := range commands {
		fmt.Printf("\n## %s\n\n%s\n\n```\n%s\n\n%s```\n\n```sh\n%s\n```\n",
			name(cmd), cmp.Or(cmd.Long, cmd.Short+"."), cmd.UseLine(), cmd.LocalFlags().FlagUsages(), unindent(cmd.Example))
	}
}

func leaves(parent *cobra.Command) []*cobra.Command {
	if !parent.HasSubCommands() {
		return []*cobra.Command{parent}
	}
	var found []*cobra.Command
	for _, cmd := range parent.Commands() {
		found = append(found, leaves(cmd)...)
	}
	return found
}

func unindent(example string) string {
	return strings.TrimSpace(strings.ReplaceAll(example, "\n  ", "\n"))
}
