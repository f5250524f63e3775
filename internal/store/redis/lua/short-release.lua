-- A holder that leaves for good. What this cannot finish, it leaves to the verbs
-- released and announced.
local left
local free, channel = true, 'redisson_lock__channel:'
if ms ~= '0' or find(flags, '[soeyg]') then
  left = false
elseif find(flags, 'f', 1, true) and type(pcall_('lindex', 'redisson_lock_queue:' .. tag, '0')) == 'string' then
  left = false -- Somebody waits in Redisson's fair queue.
elseif mode == 'mutex' then
  left = pcall_('hdel', key, owner) == 1
elseif mode == 'semaphore' then
  left = KEYS[2 * i] == stem and pcall_('hlen', key) == 2 and call('hdel', key, owner) == 1 and call('del', key, stem .. 'leases')
else
  local lease = tag .. ':' .. owner .. ':rwlock_timeout:1'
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
  channel = channel .. tag
  local awaited, grant
  if not free or find(flags, 'u', 1, true) then
    awaited = not free
  elseif mode == 'mutex' then
    --[[ include short-hand-over.lua ]]
  else
    awaited = call('exists', stem .. 'waiters') == 1
  end
  if awaited then
    verb = 'released'
  else
    local message = grant or mode == 'write' and '1' or '0'
    --[[ include publish.lua ]]
    if heard and not grant then
      verb = 'announced'
    else
      reply = 1
    end
  end
end
