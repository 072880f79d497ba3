# What is installed beside the program.
paths = {'PROGRAM': get_option('prefix') / get_option('bindir') / 'ckptfs'}

configure_file(input: 'mount.fuse.ckptfs.in', output: '@BASENAME@', configuration: paths,
  install_dir: get_option('sbindir'), install_mode: 'rwxr-xr-x')
configure_file(input: 'ckptfs.service.in', output: 'ckptfs@.service', configuration: paths,
  install_dir: 'lib/systemd/system')
install_data('ckptfs.exports', 'ganesha.conf', 'model.conf', 'smb.conf',
  install_dir: get_option('datadir') / 'ckptfs')

install_man('../../docs/ckptfs.1')
install_data('../completions/ckptfs.sh', rename: 'ckptfs',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('../completions/_ckptfs', install_dir: get_option('datadir') / 'zsh/site-functions')
