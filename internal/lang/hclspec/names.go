package hclspec

import (
	"regexp"
	"strconv"
	"strings"
)

// InstanceSuffix returns what follows a block's name in the name of its instance for a key of for_each.
func InstanceSuffix(key string) string { return "[" + strconv.Quote(key) + "]" }

// namePart matches the name of one module or block in a full name, with the InstanceSuffix that it may have.
var namePart = regexp.MustCompile(`[^.\[]+(\["(\\.|[^"\\])*"\])?`)

// splitName splits a block's full name, such as shop["eu"].auth.login, into its modules' names and its own.
func splitName(name string) (modules []string, local string) {
	parts := namePart.FindAllString(name, -1)
	if len(parts) == 0 {
		return nil, name
	}
	return parts[:len(parts)-1], parts[len(parts)-1]
}

// LocalName returns a block's full name without the names of its modules.
func LocalName(name string) string {
	_, local := splitName(name)
	return local
}

// WithoutKey returns a full name or an address without the key that it ends in, if it has one.
func WithoutKey(name string) string {
	local := LocalName(name)
	block, _, _ := strings.Cut(local, "[")
	return strings.TrimSuffix(name, local) + block
}

// ModuleAddresses returns the addresses of the modules that a block is in, outermost first, given its full name.
func ModuleAddresses(name string) (addresses []string) {
	modules, _ := splitName(name)
	for i := range modules {
		addresses = append(addresses, "module."+strings.Join(modules[:i+1], ".module."))
	}
	return addresses
}

// WrittenAddress returns the address with which the configuration's own folder refers to a block, given its full name.
func WrittenAddress(blockType, name string) string {
	address := blockType + "." + LocalName(name)
	if modules := ModuleAddresses(name); len(modules) > 0 {
		return modules[len(modules)-1] + "." + address
	}
	return address
}
