-- A client's mailbox, through which it hears that a hold of its is revoked or removed. A
-- message only has it renew that hold at once, so a second copy is harmless.
--
-- And its report, a string that says what it holds and awaits, from which others find deadlocks.
--
-- Keys: two for each call, the mailbox and its stem. The mailbox is a sorted set of the
--   latest messages, for a client that is about to subscribe. That one was heard proves
--   nothing, since anybody may listen.
-- Arguments: 'single' or 'cluster', then three for each call: 'post' or 'collect', the
--   channel, and the message or the number of messages to skip. Or 'put' or 'get', the
--   report's key, and its text.
-- Replies: post, 1; collect, {'mail'} followed by up to 256 messages; put and get,
--   {'mail', the time in milliseconds, the text for get}; or {'error', text}.

--[[ include common.lua ]]
local function serve(i)
  local key, verb, channel, message = KEYS[2 * i - 1], ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  if verb == 'collect' then
    return {'mail', unpack(call('zrange', key, message, tostring(message + 255)))}
  elseif verb ~= 'post' then
    if verb == 'put' and message == '' then
      call('del', key)
    elseif verb == 'put' then
      call('set', key, message, 'px', '3000')
    end
    local time = call('time')
    return {'mail', time[1] * 1000 + math.floor(time[2] / 1000), verb == 'get' and call('get', key) or ''}
  end
  local heard = ARGV[1] == 'cluster' and pcall_('spublish', channel, message)
  if type(heard) ~= 'number' then
    pcall_('publish', channel, message)
  end
  call('zadd', key, '0', message)
  call('pexpire', key, '3000')
  return 1
end

local calls = #KEYS / 2
--[[ include serve-all.lua ]]
