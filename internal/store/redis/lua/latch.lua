-- The count-down latch, as Redisson's RCountDownLatch: a string with the count,
-- deleted at zero.
--
-- Keys: two for each call, the latch and the stem of its side keys; then the side
--   keys that the calls touch.
-- Arguments: 'single' or 'cluster', then four for each call: verb, call id, count,
--   and for a waiter's count, 'mark' or 'marked'.
-- Replies: set, 1 if it set the count and 0 if there was one; down, the count;
--   count, {'count', the count, the channel to listen on, 1 if the waiter has its
--   mark, the id of the last delete}, or {'lost'}; leave, 0; delete, 1 if there was
--   a count; or {'error', text}.
--
-- Running a call twice is safe for five minutes: a change leaves its reply under
-- the call's id, and a second run returns that.

--[[ include common.lua ]]
local cluster = ARGV[1] == 'cluster'

-- channels returns Redisson's channel, and the one that our waiters listen on.
-- Redisson's adds braces even to a key with a hash tag, which on a cluster puts
-- it in another slot, where the key's shard cannot serve it.
local function channels(key)
  local theirs = 'redisson_countdownlatch__channel__{' .. key .. '}'
  return theirs, cluster and find(key, '{', 1, true) and stemOf(key) .. 'news' or theirs
end

local function publish(key, message)
  local theirs, ours = channels(key)
  for _, channel in ipairs({theirs, ours ~= theirs and ours or nil}) do
    if not cluster or type(pcall_('spublish', channel, message)) ~= 'number' then
      pcall_('publish', channel, message)
    end
  end
end

-- A latch at zero and a latch that Redis has lost look the same. So a waiter keeps
-- a mark beside the count, which only a loss of data takes away with it.
local function observe(key, mark, count, waiter)
  local marked = waiter == 'marked'
  if marked and not count and not call('get', mark) then
    return {'lost'}
  elseif count and waiter ~= '' then
    -- The first write lets the second through on a full server. A replica, or a
    -- user who may only read, takes neither and waits without a mark.
    pcall_('pexpire', mark, '3600000')
    marked = not pcall_('set', mark, '1', 'px', '3600000').err or marked
  end
  local deletion = waiter ~= '' and call('get', stemOf(key) .. 'deleted') or ''
  return {'count', tonumber(count) or 0, select(2, channels(key)), marked and 1 or 0, deletion}
end

local function serve(i)
  local key, stem, at = KEYS[2 * i - 1], KEYS[2 * i], 4 * i - 2
  local verb, id, n, waiter = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]
  if verb == 'leave' then
    call('del', stem .. 'wait:' .. id)
    return 0
  end
  local earlier = verb ~= 'count' and call('get', stem .. 'done:' .. id)
  if earlier then
    call('pexpire', stem .. 'done:' .. id, '300000') -- WAIT waits only for what its own connection has written.
    return tonumber(earlier)
  end
  local count = call('get', key)
  if count and not (find(count, '^%d+$') and #count < 16 and call('pttl', key) == -1) then
    error({err = 'WRONGTYPE the key is a string that is not a latch'})
  elseif verb == 'count' then
    return observe(key, stem .. 'wait:' .. id, count, waiter)
  end

  local left = math.max((tonumber(count) or 0) - 1, 0)
  local reply = ({down = left, set = count and 0 or 1, delete = count and 1 or 0})[verb]
  if verb ~= 'set' then
    pcall_('del', stem) -- This changes nothing, but lets the rest through on a full server.
  end
  -- A script is not rolled back, so the reply is stored first: if that is refused,
  -- nothing has been counted.
  call('set', stem .. 'done:' .. id, string.format('%.0f', reply), 'px', '300000')
  if verb == 'set' and not count then
    call('set', key, n)
    publish(key, '1')
  elseif verb == 'down' and left > 0 then
    call('set', key, string.format('%.0f', left))
  elseif verb == 'down' and count then
    call('del', key)
    publish(key, '0')
  elseif verb == 'delete' and count then
    -- Waiters tell this from a count of zero by the id. Redisson's own delete sends the same message.
    call('set', stemOf(key) .. 'deleted', id, 'px', '3600000')
    call('del', key)
    publish(key, '1')
  end
  return reply
end

local calls = (#ARGV - 1) / 4
--[[ include serve-all.lua ]]
