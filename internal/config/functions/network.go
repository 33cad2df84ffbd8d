package functions

import (
	"errors"
	"fmt"
	"math/big"
	"net"

	"github.com/apparentlymart/go-cidr/cidr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func networkFunctions() Table {
	return Table{
		"cidrhost": onPrefix(func(prefix *net.IPNet, numbers []*big.Int) (fmt.Stringer, error) {
			return cidr.HostBig(prefix, numbers[0])
		}, "hostnum"),
		"cidrsubnet": onPrefix(func(prefix *net.IPNet, numbers []*big.Int) (fmt.Stringer, error) {
			if numbers[0].Sign() < 0 || numbers[0].BitLen() > 8 || numbers[1].Sign() < 0 {
				return nil, errors.New("newbits or netnum is out of range")
			}
			return cidr.SubnetBig(prefix, int(numbers[0].Int64()), numbers[1])
		}, "newbits", "netnum"),
		"cidrnetmask": onPrefix(func(prefix *net.IPNet, _ []*big.Int) (fmt.Stringer, error) {
			if prefix.IP.To4() == nil {
				return nil, errors.New("only an IPv4 prefix has a netmask")
			}
			return net.IP(prefix.Mask), nil
		}),
	}
}

// onPrefix makes a function of a CIDR prefix and whole numbers with the given names.
func onPrefix(impl func(*net.IPNet, []*big.Int) (fmt.Stringer, error), names ...string) function.Function {
	params := []function.Parameter{param("prefix", cty.String)}
	for _, name := range names {
		params = append(params, param(name, cty.Number))
	}
	return define(cty.String, func(args []cty.Value) (cty.Value, error) {
		_, prefix, err := net.ParseCIDR(args[0].AsString())
		if err != nil {
			return cty.NilVal, function.NewArgError(0, err)
		}
		var numbers []*big.Int
		for i, arg := range args[1:] {
			number, accuracy := arg.AsBigFloat().Int(nil)
			if accuracy != big.Exact {
				return cty.NilVal, function.NewArgErrorf(i+1, "a whole number is required")
			}
			numbers = append(numbers, number)
		}
		result, err := impl(prefix, numbers)
		if err != nil {
			return cty.NilVal, err
		}
		return cty.StringVal(result.String()), nil
	}, params...)
}
