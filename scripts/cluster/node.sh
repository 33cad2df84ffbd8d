# shellcheck shell=bash disable=SC2154 # cluster.sh sets $dir and $name.
# The inside of a private cluster. The kubelet takes a machine for its own, so it
# is shown one: private cgroups, processes, folders, kernel settings and network.

# hierarchies prints the folder name, mount options and our own path of each cgroup v1 hierarchy.
hierarchies() {
	awk -F: '$2 != "" { folder = $2; sub(/^name=/, "", folder); print folder, $2, $3 }' /proc/self/cgroup
}

# confine: the cgroups lie below the caller's, so that its own limits go on holding.
confine() {
	local folder path parent
	while read -r folder _ path; do
		parent=/sys/fs/cgroup/$folder$path
		mkdir "$parent/$name"
		if [[ -f $parent/cpuset.cpus ]]; then
			cp "$parent"/cpuset.{cpus,mems} "$parent/$name/"
		fi
		echo $$ >"$parent/$name/cgroup.procs"
	done <<<"$(hierarchies)"
	exec nsenter "--net=/run/netns/$name" \
		unshare --cgroup --ipc --uts --pid --mount-proc --kill-child "$SELF" _node "$dir"
}

mount_private_folders() {
	local folder options
	mount --no-mtab -t tmpfs run /run
	mount --bind "$dir/lib" /var/lib
	mount --bind "$dir/pod-logs" /var/log
	umount --recursive --lazy /sys
	mount --read-only -t sysfs sys /sys
	mount -t tmpfs cgroups /sys/fs/cgroup
	while read -r folder options _; do
		mount --mkdir -t cgroup -o "$options" cgroup "/sys/fs/cgroup/$folder"
	done <<<"$(hierarchies)"
}

# pretend SYSCTL VALUE: the kubelet insists on settings that belong to the whole host.
pretend() {
	echo "$2" >"/run/$1"
	mount --bind "/run/$1" "/proc/sys/${1//.//}"
}

shield_kernel_settings() {
	mount --bind -o ro /proc/sys /proc/sys
	pretend kernel.panic 10
	pretend kernel.panic_on_oops 1
	pretend kernel.keys.root_maxbytes 25000000
	pretend kernel.keys.root_maxkeys 1000000
	pretend vm.overcommit_memory 1
	pretend vm.panic_on_oom 0
	# These are the namespace's own, and the CNI plugins write them.
	mount --bind /proc/sys/net /proc/sys/net
	mount -o remount,bind,rw /proc/sys/net
}

set_up_network() {
	hostname node
	ip -batch - <<-IP
		link set lo up
		link add node up type bridge
		address add $NODE_IP/32 dev node
		route add default dev node
	IP
}

daemon() { "$@" &>"$dir/log/$1.log" & }
admin() { kubectl --kubeconfig "$dir/admin.conf" "$@"; }
quietly() { "$@" &>/dev/null; }
need() { wait_until 180 quietly "$@" || die "gave up on: $*"; }

# eventually COMMAND...: for kubectl, which is too costly to run ten times a second.
eventually() { need paced "$@"; }
paced() { "$@" || { sleep 1 && false; }; }

start_control_plane() {
	local cert=$dir/pki/admin.crt key=$dir/pki/admin.key authority=$dir/pki/ca.crt
	local member=(--kubeconfig "$dir/admin.conf" --secure-port 0 --leader-elect=false)
	daemon etcd --data-dir /run/etcd
	daemon kube-apiserver --etcd-servers http://localhost:2379 --authorization-mode RBAC \
		--advertise-address "$NODE_IP" --service-cluster-ip-range "$SERVICE_RANGE" \
		--client-ca-file "$authority" --tls-cert-file "$cert" --tls-private-key-file "$key" \
		--kubelet-preferred-address-types InternalIP --kubelet-certificate-authority "$authority" \
		--kubelet-client-certificate "$cert" --kubelet-client-key "$key" \
		--service-account-issuer sandform-test --service-account-key-file "$cert" --service-account-signing-key-file "$key"
	eventually admin get --raw /readyz
	daemon kube-scheduler "${member[@]}"
	daemon kube-controller-manager "${member[@]}" --flex-volume-plugin-dir /run/volume-plugins --controllers \
		garbagecollector,namespace,nodelifecycle,persistentvolume-binder,pvc-protection,resourcequota,serviceaccount
}

# There is no kube-proxy: names resolve to pods' own addresses.
start_node() {
	local archive
	need test -S /run/containerd/containerd.sock
	for archive in "$dir"/images/*.tar; do ctr --namespace k8s.io images import "$archive"; done
	daemon kubelet --kubeconfig "$dir/admin.conf" --config "$dir/kubelet.yaml" --node-ip "$NODE_IP"
	daemon coredns -conf "$dir/Corefile"
}

furnish() {
	admin create namespace sandform
	admin create --validate=false -f "$dir/volumes.yaml" -f "$REPO/docs/kubernetes-role.yaml"
	admin create rolebinding sandform --role sandform --user tester
}

node_takes_pods() {
	[[ $(admin get node node -o 'jsonpath={.spec.taints}{..conditions[?(@.type=="Ready")].status}') == True ]]
}

# run_node is process 1 of the cluster, which ends with it.
run_node() {
	(($$ == 1)) || die "the node must have a process namespace of its own"
	mount_private_folders
	shield_kernel_settings
	mount --make-rshared /
	set_up_network
	daemon containerd --config "$dir/containerd.toml"
	start_control_plane
	start_node
	furnish
	eventually node_takes_pods
	eventually admin get serviceaccount default
	touch "$dir/ready"
	wait
}
