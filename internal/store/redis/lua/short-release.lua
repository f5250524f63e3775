-- A holder that leaves for good. What this cannot finish, it leaves to the verbs
-- released and announced.
local left
local free, channel = true, 'redisson_lock__channel:'
if ms ~= '0' or find(flags, '[soeyg]') or fairChannel(key, flags) then
  left = false
elseif mode == 'mutex' then
  left = pcall_('hdel', key, owner) == 1
elseif mode == 'semaphore' then
  left = KEYS[2 * i] == stem and pcall_('hlen', key) == 2 and call('hdel', key, owner) == 1 and call('del', key, stem .. 'leases')
else
  local lease = braced(key) .. ':' .. owner .. ':rwlock_timeout:1'
  channel = 'redisson_rwlock:'
  if mode == 'write' then
    left = pcall_('hdel', key, owner .. ':write') == 1
    if left and call('hdel', key, 'mode', owner) == 2 then
      call('del', lease)
    end
  else
    left = pcall_('del', lease) == 1 and pcall_('hdel', key, owner) == 1
    free = left and call('hlen', key) <= 1 and call('del', key)
  end
end

if left then
  if find(flags, 'r', 1, true) then
    pcall_('hdel', stem .. 'records', owner)
  end
  channel = channel .. braced(key)
  local awaited
  if not free or find(flags, 'u', 1, true) then
    awaited = not free
  elseif mode == 'mutex' then
    --[[ include short-hand-over.lua ]]
  else
    awaited = call('exists', stem .. 'waiters') == 1
  end
  if awaited then
    verb = 'released'
  elseif publish(channel, mode == 'write' and '1' or '0') then
    verb = 'announced'
  else
    return 1
  end
end
