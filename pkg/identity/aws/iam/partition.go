package iam

import "regexp"

// stsHosts are the hosts of STS in each partition. A region is matched by its form, so new ones work,
// while names that customers can register under the same suffixes, such as an S3 bucket's, do not.
var stsHosts = map[string]*regexp.Regexp{
	"aws":        stsHost(`(us|eu|ap|sa|ca|me|af|il|mx)`, `amazonaws\.com|api\.aws`),
	"aws-cn":     stsHost(`cn`, `amazonaws\.com\.cn|api\.amazonwebservices\.com\.cn`),
	"aws-us-gov": stsHost(`us-gov`, `amazonaws\.com|api\.aws`),
	"aws-iso":    stsHost(`us-iso`, `c2s\.ic\.gov|api\.aws\.ic\.gov`),
	"aws-iso-b":  stsHost(`us-isob`, `sc2s\.sgov\.gov|api\.aws\.scloud`),
	"aws-iso-e":  stsHost(`eu-isoe`, `cloud\.adc-e\.uk|api\.cloud-aws\.adc-e\.uk`),
	"aws-iso-f":  stsHost(`us-isof`, `csp\.hci\.ic\.gov|api\.aws\.hci\.ic\.gov`),
	"aws-eusc":   stsHost(`eusc-de`, `amazonaws\.eu|api\.amazonwebservices\.eu`),
}

func stsHost(area, suffixes string) *regexp.Regexp {
	return regexp.MustCompile(`^sts(-fips)?\.` + area + `-[a-z]+-[0-9]+\.(` + suffixes + `)$`)
}

// PartitionOfSTS returns the partition whose STS has the host name, or "" if there is none.
func PartitionOfSTS(host string) string {
	if host == "sts.amazonaws.com" {
		return "aws"
	}
	for partition, hosts := range stsHosts {
		if hosts.MatchString(host) {
			return partition
		}
	}
	return ""
}
